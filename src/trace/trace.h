/* A communicator's failure words and histories: one record per rank, in memory that the ranks of a
 * host share. A failure is sticky and the first cause wins. Its sentence stays readable after its
 * finder has left or died. Everything here is thread-safe. */
#ifndef TRACE_TRACE_H
#define TRACE_TRACE_H

#include "base/bell.h"
#include "trace/history.h"

#define TRACE_NAME_MAX 256
#define TRACE_CAUSE_MAX 640

/* Starts as zeroes. */
struct trace_record {
    alignas(CACHE_PAIR) _Atomic uint32_t status; /* a covey_status; set after `finder` */
    _Atomic uint32_t finder;                     /* 1 + the rank whose `cause` tells why */
    _Atomic uint32_t left;                       /* the rank has destroyed its handle */
    _Atomic uint32_t exiting;                    /* its process is ending in good order */
    _Atomic uint32_t writing_cause;
    covey_status found;
    int32_t pid;
    char host[72];
    char cause[TRACE_CAUSE_MAX];
    alignas(CACHE_PAIR) struct bell bell; /* rung by whatever this rank may be waiting for */
    alignas(CACHE_PAIR) struct history history;
};

struct trace {
    struct trace_record *records, *mine;
    int rank, size;
    char name[TRACE_NAME_MAX];
};

/* Fills in this rank's record. */
void trace_init(struct trace *trace, struct trace_record *records, int rank, int size,
                const char *name);

static inline covey_status trace_status(const struct trace *trace)
{
    return (covey_status)atomic_load_explicit(&trace->mine->status, memory_order_acquire);
}

static inline void trace_ring_others(const struct trace *trace)
{
    struct trace_record *record = trace->records, *end = record + trace->size;
    for (const struct trace_record *mine = trace->mine; record != end; record++)
        if (record != mine)
            bell_ring(&record->bell);
}

/* Fails the communicator on every rank and wakes them, unless it has failed already. `cause` must
 * make sense on any rank. Gives the status that holds. It does not set the last error. */
covey_status trace_fail(struct trace *trace, covey_status status, const char *cause);
/* The same for this rank alone; others learn of it when they come to need this rank. */
covey_status trace_fail_alone(struct trace *trace, covey_status status, const char *cause);
/* Takes over the failure of `peer`, if it has one. Gives this rank's status. */
covey_status trace_adopt(struct trace *trace, int peer);

/* Gives the status, and makes a failure this thread's last error. */
covey_status trace_report(const struct trace *trace);

/* Says that this rank will send nothing more, and wakes the others. */
void trace_leave(struct trace *trace);

/* "rank 2 (pid 4711 on node7)" */
void trace_describe_rank(struct text *text, const struct trace *trace, int rank);

/* Fails the communicator because `peer` made the call `theirs` where this rank made `mine`. NULL
 * stands for a call that is no longer known. */
covey_status trace_mismatch(struct trace *trace, const struct signature *mine, int peer,
                            const struct signature *theirs);

#endif
