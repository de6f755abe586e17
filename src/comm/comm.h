/* A communicator: one rank's membership, and the executor that runs its calls. */
#ifndef COMM_COMM_H
#define COMM_COMM_H

#include "algo/profile.h"
#include "stream/stream.h"
#include "witness/witness.h"

struct covey_comm {
    struct engine engine; /* its holds keep the whole communicator's memory alive */
    struct member member;
    struct params params;            /* with the covey_config applied */
    struct topo topo;                /* it owns the profile that this points to */
    struct seat *_Atomic seat;       /* from when this rank first needs a GPU */
    struct extent *tables;           /* room for the two tables of the uneven call being checked */
    struct list listed;              /* among the process's communicators */
    uint32_t windows_begun;          /* the issuing thread's */
    _Atomic uint32_t windows_opened; /* those of them that are made, or have failed */
    uint64_t id; /* the same on all ranks, and all but surely no other communicator's */
    struct subject subject;
    bool is_newcomer;
    bool has_come_too_late; /* see issue_too_late */
    _Atomic int vote;       /* see succession.h */
};

enum { VOTE_FREE, VOTE_TAKEN, VOTE_SPENT };

static inline covey_comm *comm_of(struct engine *engine)
{
    return CONTAINER(engine, covey_comm, engine);
}

/* All that making a communicator needs, gathered on the caller's thread. */
struct founding {
    struct venue venue;
    int rank, size;
    char name[TRACE_NAME_MAX];
    struct params params;
    struct topo_local topo;
    struct profile profile;
    struct pedigree pedigree;
    struct lookout *lookout;       /* or NULL */
    const struct lineage *lineage; /* or NULL */
    bool all_look_out;             /* as in member_spec */
    bool provisional; /* the other ranks' comm_make waits for this one's comm_confirm */
    bool comes_late;  /* rank 0 may take a whole timeout before it even comes */
};

/* Reads the environment and applies `given`. `parent`, if not NULL, gives the defaults. */
covey_status founding_prepare(struct founding *founding, const covey_config *given,
                              const covey_comm *parent);

/* Meets the other ranks. Any thread may call it. */
covey_status comm_make(const struct founding *founding, covey_comm **out);
/* A failure is the communicator's. */
covey_status comm_confirm(covey_comm *comm);

/* Refuses NULL and gives any failure of the communicator, with the last error set. */
covey_status comm_check(const covey_comm *comm, const char *function);
/* The same for a call that works after a failure: it refuses only NULL and a stale handle. */
covey_status comm_check_handle(const covey_comm *comm, const char *function);

#endif
