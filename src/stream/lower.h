/* Turns plans and calls into scripts. */
#ifndef STREAM_LOWER_H
#define STREAM_LOWER_H

#include "device/script.h"
#include "exec/request.h"
#include "plan/plan.h"

/* Clears what comes before the tables, and fills in what the call alone decides. */
void lower_begin(struct script *script, const struct call *call, int rank, int ranks);

/* Gives the sources in position `source` the request's factor. */
void lower_scale(struct script *script, int source, const covey_request *request);

static inline struct script_seed lower_seed(const covey_request *request)
{
    return (struct script_seed){request->call.seed, request->far_offset};
}

/* Adds the plan's steps, for the request's buffers, and gives the elements of the longest chunk.
 * The plan uses neither scratch nor loans, and each channel once per slice at most. */
size_t lower_plan(struct script *script, const struct plan *plan, const covey_request *request);

/* For a plan with one message at most from each rank to each other: moves those into the boxes of
 * that side, 0 or 1, and its slots into that one of the pools' two lanes. */
void lower_to_side(struct script *script, int side);

/* NULL stays NULL, for a buffer that the rank does not use. */
static inline char *lower_address(const void *buffer, struct extent chunk, size_t width)
{
    return buffer ? (char *)buffer + chunk.offset * width : NULL;
}

/* Makes a snippet of the round with that number. False unless it has the shape for one. */
bool lower_snippet(struct snippet *snippet, const struct script *script, int number);

#endif
