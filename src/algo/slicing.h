/* Sizes a call's slices so that every rank's plan fits its executor's memory. */
#ifndef ALGO_SLICING_H
#define ALGO_SLICING_H

#include "algo/algorithm.h"

/* What an executor can hold of one collective at a time. */
struct tuner_limits {
    size_t pool_bytes;    /* for slots within a host */
    size_t slot_overhead; /* what each slot takes from the pool beyond its data, at most */
    size_t scratch_bytes; /* for `window` slices of the plan's scratch chunks */
    size_t network_bytes; /* for the buffers of channels between hosts */
    size_t stage_bytes;   /* for a slice of the input and output, where they are staged; or 0 */
};

/* While it is in use, a channel between hosts holds up to this many messages on the heap. */
#define SLICING_CHANNEL_BUFFERS 3
/* A socket's own buffer takes messages as short as this, so `network_bytes` never cuts them. */
#define SLICING_SHORT_MESSAGE (16 * KIB)

/* Whether the output is written around the cache. */
enum streaming { STREAMING_AUTO, STREAMING_ON, STREAMING_OFF };

struct choice {
    const struct algorithm *algorithm;
    const char *name;
    struct grouping grouping;
    /* Elements of each chunk per slice: a multiple of PLAN_SHARE_UNIT, unless so many chunks make a
     * slice that even this is too much. On a narrow wire it always is one. */
    size_t slice;
    uint32_t window; /* slices in flight */
    enum streaming streaming;
};

/* The bytes of an element in the plan's widest operand. */
size_t slicing_width(const struct signature *signature, struct demand demand);

/* The most whole units in `bytes`, but at least one. */
static inline size_t slicing_elements(size_t bytes, size_t width)
{
    return max_size((bytes >> __builtin_ctzl(width)) / PLAN_SHARE_UNIT, 1) * PLAN_SHARE_UNIT;
}

/* Shrinks the choice's slice, and at last its window, until it fits. False if it never does. */
bool slicing_fit(const struct tuner_limits *limits, const struct signature *signature,
                 struct demand demand, struct choice *choice);

#endif
