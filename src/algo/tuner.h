/* Picks the algorithm and the slicing for a call. The choice depends only on the signature and on
 * what all ranks agreed when the communicator was made, so every rank makes the same one. */
#ifndef ALGO_TUNER_H
#define ALGO_TUNER_H

#include "base/params.h"
#include "plan/plan.h"
#include "topo/topo.h"

struct algorithm;
struct plan_cache;

/* What an executor can hold of one collective at a time. */
struct tuner_limits {
    size_t pool_bytes;    /* for slots */
    size_t slot_overhead; /* what each slot takes from the pool beyond its data, at most */
    size_t scratch_bytes; /* for `window` slices of the plan's scratch chunks */
};

struct choice {
    const struct algorithm *algorithm;
    const char *name;
    size_t slice;    /* elements of each chunk per slice: a multiple of PLAN_SHARE_UNIT */
    uint32_t window; /* slices in flight */
};

/* One thread at a time uses a tuner. */
struct tuner {
    struct topo topo;
    struct tuner_limits limits;
    int rank;
    const struct algorithm *forced; /* by COVEY_ALGO, or NULL */
    size_t forced_slice;            /* by COVEY_SLICE, or 0 */
    struct plan_cache *cache;
};

/* Refuses a COVEY_ALGO that names no algorithm. */
covey_status tuner_init(struct tuner *tuner, const struct topo *topo, const struct params *params,
                        struct tuner_limits limits, int rank);
void tuner_destroy(struct tuner *tuner);

/* Arithmetic only. If `why` is not NULL, it gets the facts that decided. The slice is small enough
 * that every rank's plan, with its operands at their widest, fits the limits. */
struct choice tuner_choose(const struct tuner *tuner, const struct signature *signature,
                           struct text *why);

/* This rank's plan, from the cache if it can be. It stays valid until the next tuner_plan. */
covey_status tuner_plan(struct tuner *tuner, const struct choice *choice,
                        const struct signature *signature, const struct plan **out);

#endif
