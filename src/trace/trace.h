/* A communicator's failure words and histories: one record per rank, in memory that the ranks of a
 * host share. Of ranks on other hosts there are copies. A failure is sticky and the first cause
 * wins. Its sentence stays readable after its finder has left or died. Everything here is
 * thread-safe. */
#ifndef TRACE_TRACE_H
#define TRACE_TRACE_H

#include "base/bell.h"
#include "trace/blemish.h"
#include "trace/history.h"

#define TRACE_NAME_MAX 256
#define TRACE_HOST_MAX 72
#define TRACE_CAUSE_MAX 872

/* Plain bytes, which may be sent to other ranks. */
struct failure {
    uint32_t status;    /* a covey_status */
    int32_t finder;     /* a rank */
    uint64_t exchanges; /* of set-up, that the finder had behind it */
    int32_t silent;     /* 1 + the rank that it names as silent, or 0 */
    int32_t absent;     /* the same, as absent */
    char cause[TRACE_CAUSE_MAX];
};

struct failure failure_make(covey_status status, int finder, const char *cause);

/* What a wait keeps from going on: the thread that made the call, or the rank's later collectives.
 */
enum holdup { HOLDUP_CALLER, HOLDUP_COLLECTIVES, HOLDUPS };

/* Starts as zeroes. */
struct trace_record {
    alignas(CACHE_PAIR) _Atomic uint32_t status; /* a covey_status; set after `finder` */
    _Atomic uint32_t finder;  /* 1 + the seat whose `found` tells why; a copy's own does */
    _Atomic uint32_t left;    /* the rank has destroyed its handle */
    _Atomic uint32_t exiting; /* its process is ending in good order */
    _Atomic uint32_t writing_cause;
    int32_t pid;
    struct blemish blemish; /* on the page of `status`, where kernels can reach it */
    char host[TRACE_HOST_MAX];
    struct failure found;
    _Atomic uint64_t holdups[HOLDUPS]; /* whom the rank blames for each, or 0; see member/blame.h */
    alignas(CACHE_PAIR) struct bell bell; /* rung by whatever this rank may be waiting for */
    alignas(CACHE_PAIR) struct history history;
};

static inline uint64_t trace_holdup(const struct trace_record *record, bool or_collective)
{
    uint64_t word = or_collective ? atomic_load(&record->holdups[HOLDUP_COLLECTIVES]) : 0;
    return word ? word : atomic_load(&record->holdups[HOLDUP_CALLER]);
}

/* The ranks of one host have seats, in the order of their ranks. */
struct mates {
    int seat, count;                  /* this rank's, and how many there are */
    const int32_t *rank_at, *seat_of; /* both NULL if every rank's seat is its number */
};

static inline int mates_rank(const struct mates *mates, int seat)
{
    return mates->rank_at ? mates->rank_at[seat] : seat;
}

/* -1 for a rank of another host. */
static inline int mates_seat(const struct mates *mates, int rank)
{
    return mates->seat_of ? mates->seat_of[rank] : rank;
}

/* Whoever reaches the other hosts' ranks. */
struct abroad {
    const struct trace_record *(*record)(const struct abroad *abroad, int rank);
    void (*describe)(struct text *text, const struct abroad *abroad, int rank);
    void (*spread)(struct abroad *abroad); /* this rank's failure, to all of them */
};

struct confidant {
    void (*hear)(struct confidant *confidant); /* of a failure, each time that it is reported */
    void (*worry)(void);                       /* a wait is so long that it gets a warning */
};

struct trace {
    struct trace_record *records, *mine; /* by seat */
    int rank, size;
    struct mates mates;
    struct abroad *abroad; /* NULL on one host */
    _Atomic uint64_t exchanges;
    struct confidant *_Atomic confidant; /* or NULL */
    char name[TRACE_NAME_MAX];
};

/* Fills in this rank's record. */
void trace_init(struct trace *trace, struct trace_record *records, struct mates mates, int size,
                const char *name);

static inline bool trace_is_mate(const struct trace *trace, int rank)
{
    return mates_seat(&trace->mates, rank) >= 0;
}

static inline const struct trace_record *trace_record_of(const struct trace *trace, int rank)
{
    int seat = mates_seat(&trace->mates, rank);
    return seat >= 0 ? &trace->records[seat] : trace->abroad->record(trace->abroad, rank);
}

static inline covey_status trace_status(const struct trace *trace)
{
    return (covey_status)atomic_load_explicit(&trace->mine->status, memory_order_acquire);
}

/* The one that holds for this rank, or NULL. */
const struct failure *trace_failure(const struct trace *trace);

/* Those of this host. */
static inline void trace_ring_others(const struct trace *trace)
{
    struct trace_record *record = trace->records, *end = record + trace->mates.count;
    for (const struct trace_record *mine = trace->mine; record != end; record++)
        if (record != mine)
            bell_ring(&record->bell);
}

/* Fails the communicator on every rank and wakes them, unless it has failed already. `cause` must
 * make sense on any rank. Gives the status that holds. It does not set the last error. */
covey_status trace_fail(struct trace *trace, covey_status status, const char *cause);
/* The same with COVEY_ERR_PEER_LOST, for a cause that names `rank` as silent. */
covey_status trace_fail_for_silence(struct trace *trace, int rank, const char *cause);
/* The same with COVEY_ERR_TIMEOUT. Either rank may be -1. */
covey_status trace_fail_for_timeout(struct trace *trace, int silent, int absent, const char *cause);
/* The same with COVEY_ERR_REVOKED. The cause is "rank N (...) has " and `deed`. */
covey_status trace_revoke(struct trace *trace, const char *deed);
#define TRACE_INTERRUPTED "been interrupted, and has revoked it"
/* The same for a failure that another host's rank has found. */
covey_status trace_spread(struct trace *trace, const struct failure *failure);
/* The same for this rank alone; others learn of it when they come to need this rank. */
covey_status trace_fail_alone(struct trace *trace, covey_status status, const char *cause);
/* Takes over the failure of `peer`, if it has one. Gives this rank's status. */
covey_status trace_adopt(struct trace *trace, int peer);

static inline void trace_confide(const struct trace *trace)
{
    if (trace->confidant)
        trace->confidant->hear(trace->confidant);
}

/* Gives the status, and makes a failure this thread's last error. */
covey_status trace_report(const struct trace *trace);
/* Likewise, for a sentence that is passed on: with the finder, and without the name. */
covey_status trace_retell(const struct trace *trace);

/* Says to this host's ranks that this one will send nothing more, and wakes them. */
void trace_leave(struct trace *trace);

/* "rank 2 (pid 4711 on node7)" */
void trace_describe_rank(struct text *text, const struct trace *trace, int rank);
/* " is alive but has not made this call; its last was ...". `last` may be NULL. */
void trace_describe_absence(struct text *text, const struct signature *last);

/* Fails the communicator because `peer` made the call `theirs` where this rank made `mine`. NULL
 * stands for a call that is no longer known. */
covey_status trace_mismatch(struct trace *trace, const struct signature *mine, int peer,
                            const struct signature *theirs);

#endif
