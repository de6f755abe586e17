/* The process's witness knows all its ranks, and tells of them whatever their threads are doing: in
 * dumps, in a file of metrics, and to `covey why`. Nothing that goes wrong here fails a
 * communicator, and no disk or asker holds one up for more than a moment. Thread-safe. */
#ifndef WITNESS_WITNESS_H
#define WITNESS_WITNESS_H

#include "stream/stream.h"

/* What a communicator passes on to those that are split, shrunk or grown from it. */
struct pedigree {
    uint64_t lineage;
    int32_t thread;
};

/* Part of a communicator, and the witness's own. */
struct subject {
    struct list listed;
    struct pedigree pedigree;
    struct dump_identity is;
    struct engine *engine; /* NULL while it joins */
    struct seat *_Atomic *seat;
    struct confidant confidant;
    _Atomic int64_t noticed_at;
    _Atomic int told;                  /* 1 + the status that a report has had dumped, or 0 */
    DUMP_ARRAY(dump_peer) first_peers; /* as they were when its failure was first portrayed */
    int64_t nan_seen_at;
    bool holds_loop, is_mourned;
};

struct pedigree witness_begin_pedigree(void);
/* Refuses settings that could never work. */
covey_status witness_check_params(const struct params *params);

/* Before the join. One of the next two follows. */
void witness_call(struct subject *subject, const struct member_spec *spec,
                  struct pedigree pedigree);
/* The last error says why the communicator was not made, and stays as it is. */
void witness_hear_of_miscarriage(struct subject *subject, covey_status status);
void witness_swear_in(struct subject *subject, uint64_t id, struct engine *engine,
                      struct seat *_Atomic *seat);
/* Once its engine is closed, and before the rank departs. */
void witness_dismiss(struct subject *subject);

/* Has the next report of its failure dumped again. */
void witness_expect_news(struct subject *subject);
void witness_note_exit(void);

/* One rank as it is now. The caller keeps the communicator alive. */
covey_status witness_portray(struct subject *subject, size_t most_calls, struct dump_member *out);

#endif
