/* The ways in which a job starts. Each job has its network namespaces to itself. */
#ifndef FAULTS_WAYS_H
#define FAULTS_WAYS_H

#include "faults/store.h"
#include "support/check.h"

#define OWN_ADDRESS "10.78.0.1"    /* which the namespace has, beside those of loopback */
#define TWO_MACHINES "1+1 rails=2" /* in the words of support/network.h */
#define MOST_RANKS 5

/* What the ranks of one attempt share. Starts as zeroes. */
struct handover {
    atomic_int id_state; /* 1 once the id is there, and -1 if rank 0 could make none */
    covey_id id;
};

/* One rank's attempt. */
struct entry {
    int rank, size;
    const covey_config *config;
    struct handover *handover;
    struct shared_store *store; /* the same in each attempt */
};

struct way {
    const char *name;
    int size;
    /* It arms the trap where its part of start-up begins. COVEY_PENDING: it had no way to try. */
    covey_status (*start)(const struct entry *entry, covey_comm **out);
    const char *settings; /* NAME=value, with spaces between */
    enum {
        FIRST_CALLS = 1, /* the trap stays armed for them */
        ONLY_NEW = 2,    /* paths that an earlier way has are not tried again */
        TORCH_STORE = 4, /* the job needs one, at MASTER_PORT */
        FILES = 8,       /* it runs in a folder of its own, which has a file named `profile` */
        AT_HOME = 16,    /* it must listen at no address but loopback's */
    } flags;
    const char *network; /* for one that is not on one machine: see TWO_MACHINES */
};

extern const struct way ways[];
extern const size_t n_ways;

#endif
