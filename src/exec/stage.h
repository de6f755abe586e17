/* A stage stands in for buffers that the host cannot address, such as device memory. The executor
 * then works through the call in batches, in host memory that the stage lends it. The stage may
 * lend several at once, and so fill and empty some while others are on their way. Peers see no
 * difference. */
#ifndef EXEC_STAGE_H
#define EXEC_STAGE_H

#include "plan/call.h"

/* Batch b is elements [b * count, (b + 1) * count) of every chunk, and has place b % depth. */
struct batches {
    const void *input; /* these two are the first place's */
    void *output;
    size_t stride;     /* elements from one chunk to the next */
    size_t count;      /* a multiple of the slice */
    size_t depth, gap; /* places, and the bytes from one to the next */
    size_t ready;      /* how many batches the executor may have begun, or SIZE_MAX for all */
};

/* From `input` or `output` to element `first` of chunk 0, in bytes. */
static inline size_t batches_offset(const struct batches *batches, size_t first, size_t width)
{
    return first / batches->count % batches->depth * batches->gap + first % batches->count * width;
}

/* What a stage has at hand for a collective's batch. For a larger one it has to find memory. */
#define STAGE_USUAL_BYTES (2 * MIB)

/* A collective is cut as tuner_choose and plan_layout say, and a message into slices of this. */
#define MESSAGE_SLICE_BYTES (32 * KIB)

struct stage {
    /* Says that all before element `done` is done, and asks what is ready. Only `ready` differs
     * between answers, and this rank's bell rings when it grows. It must not block. The last batch
     * is done when the request ends; a call without elements does not ask. */
    struct batches (*look)(struct stage *stage, size_t done);
};

#endif
