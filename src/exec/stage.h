/* A stage stands in for buffers that the host cannot address, such as device memory. The executor
 * then works through the call a batch at a time, in host memory that the stage lends it. Peers see
 * no difference. */
#ifndef EXEC_STAGE_H
#define EXEC_STAGE_H

#include "plan/call.h"

/* Elements [first, first + count) of every chunk. Chunk c's start c * stride elements in. */
struct batch {
    const void *input;
    void *output;
    size_t stride;
    size_t count; /* a multiple of `slice`, unless it reaches the end of the longest chunk */
};

/* How the executor cuts the call: as tuner_choose and plan_layout say for a collective; a message
 * is one chunk in slices of MESSAGE_SLICE_BYTES. */
struct cutting {
    struct layout input, output;
    size_t slice;
};

#define MESSAGE_SLICE_BYTES (32 * KIB)

struct stage {
    /* Says that all before element `first` is done, and asks for the batch that starts there. False
     * means not yet: the executor asks again once this rank's bell has rung. It must not block. The
     * last batch is done when the request ends; a call without elements asks for none. */
    bool (*next)(struct stage *stage, const struct cutting *cutting, size_t first,
                 struct batch *out);
};

#endif
