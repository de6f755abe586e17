/* Which bytes of a stream have arrived: all before `whole`, and some stretches beyond. Starts as
 * zeroes. */
#ifndef RAIL_SPANS_H
#define RAIL_SPANS_H

#include "base/common.h"

/* A sender has no more frames than this under way, and each leaves at most one gap. */
#define SPANS_MOST 256

struct spans {
    uint64_t whole;
    size_t count;
    struct span {
        uint64_t start, end;
    } beyond[SPANS_MOST]; /* in order, and apart */
};

/* For how many bytes from `position` on it stays as it is there, which `has` tells. */
uint64_t spans_run(const struct spans *spans, uint64_t position, bool *has);

/* None of those bytes may have arrived. False, and no change, if there would be too many gaps. */
bool spans_add(struct spans *spans, uint64_t start, uint64_t end);

#endif
