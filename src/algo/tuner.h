/* Picks the algorithm and the slicing for a call. The choice depends only on the signature and on
 * what all ranks agreed when the communicator was made, so every rank makes the same one. */
#ifndef ALGO_TUNER_H
#define ALGO_TUNER_H

#include "algo/survey.h"

/* From this count on, in bytes, a rank's threads share a call. */
#define TUNER_SHARED_BYTES MIB

struct plan_cache;
struct tuner_memo;

/* One thread at a time uses a tuner. */
struct tuner {
    struct topo topo;
    struct tuner_limits limits;
    int rank;
    const struct algorithm *forced; /* by COVEY_ALGO, or NULL */
    size_t forced_slice;            /* by COVEY_SLICE, or 0 */
    struct network network;
    bool canonical; /* reductions must keep that order */
    struct plan_cache *cache;
    struct tuner_memo *memos; /* on several hosts: recent choices */
};

/* `topo` must outlive the tuner. Refuses a COVEY_ALGO that names no algorithm. tuner_destroy is due
 * even on failure. */
covey_status tuner_init(struct tuner *tuner, const struct topo *topo, const struct params *params,
                        struct tuner_limits limits, int rank);
void tuner_destroy(struct tuner *tuner);

/* It cannot fail. If `why` is not NULL, it gets the facts that decided. The slice is small enough
 * that every rank's plan, with its operands at their widest, fits the limits. */
struct choice tuner_choose(const struct tuner *tuner, const struct signature *signature,
                           struct text *why);

/* On several hosts: all that the tuner chooses among, its choice first. Gives their number. */
size_t tuner_survey(const struct tuner *tuner, const struct signature *signature,
                    struct candidate out[SURVEY_MOST]);

static inline struct shape tuner_shape(const struct tuner *tuner, const struct choice *choice,
                                       const struct signature *signature)
{
    struct shape shape = shape_of(signature, &tuner->topo);
    shape.grouping = choice->grouping;
    return shape;
}

/* This rank's plan, from the cache if it can be. It stays valid until the next tuner_plan. */
covey_status tuner_plan(struct tuner *tuner, const struct choice *choice,
                        const struct signature *signature, const struct plan **out);

#endif
