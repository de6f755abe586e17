/* What the verifier is given, and what the call that it stands for must do with its buffers.
 *
 * A block names a run of elements across ranks: chunks that data may flow between have the same
 * block, and so the same length. In an allgather, rank r's input and everyone's output chunk r are
 * block r. All blocks are taken to differ in length, as they do in the uneven forms. Only in an
 * alltoall, where a rank may pass on blocks that are not its own, are they known to be alike. */
#ifndef PLAN_VERIFY_SUBJECT_H
#define PLAN_VERIFY_SUBJECT_H

#include "base/error.h"
#include "plan/plan.h"

struct subject {
    struct plan *const *plans;
    struct shape shape;
    bool canonical;
};

#define fault(...) error_set(COVEY_ERR_MISMATCH, __VA_ARGS__)

/* Returns a fault from the function unless `condition` holds. */
#define REQUIRE(condition, ...)        \
    do {                               \
        if (UNLIKELY(!(condition)))    \
            return fault(__VA_ARGS__); \
    } while (0)

/* Puts the place in front of the last error, if `status` is one. */
static inline covey_status fault_at(covey_status status, int rank, uint32_t step)
{
    if (status == COVEY_OK)
        return status;
    return error_set(status, "rank %d, step %u: %s", rank, step, covey_last_error());
}

/* Whether a step's channel stays within the rank's host, as those do whose slots are the pool's. */
static inline bool subject_is_near(const struct subject *subject, int rank, const struct step *step)
{
    bool to_all =
        step->flags & STEP_FANOUT && (step->kind == STEP_RESERVE || step->kind == STEP_SIGNAL);
    return to_all || topo_together(subject->shape.topo, rank, step->peer);
}

#define CHUNK_NONE UINT32_MAX

/* `region` is the input or the output. */
bool subject_uses(const struct subject *subject, int rank, enum region region);
uint32_t subject_chunks(const struct subject *subject, enum region region);
uint32_t subject_block(const struct subject *subject, int rank, struct operand chunk);

static inline bool subject_same_length(const struct subject *subject, uint32_t a, uint32_t b)
{
    return a == b || subject->shape.kind == CALL_ALLTOALL;
}

/* The output chunk that lies on this input chunk when the call is in place, or CHUNK_NONE. */
uint32_t subject_alias(const struct subject *subject, int rank, uint32_t input_chunk);

/* In a call that only moves data, the rank whose input ends in this output chunk. */
int subject_origin(const struct subject *subject, uint32_t output_chunk);

/* How many of a run's slices the block has: all, unless each pair of ranks has its own count. */
uint32_t subject_slices(const struct subject *subject, uint32_t block, uint32_t most);

#endif
