/* Whether a call's output is written around the caches. That changes no result, so each rank
 * decides by its own processor. */
#ifndef EXEC_CACHING_H
#define EXEC_CACHING_H

#include "algo/slicing.h"

/* Whether the output of a call that reads and writes that many of the caller's bytes cannot stay in
 * any cache that is much faster than memory. */
bool caching_is_outgrown(const struct topo *topo, size_t input, size_t output);

/* The combine_hints for the output of calls with one signature, by where their input lies. */
struct output_hints {
    unsigned apart, in_place;
};

struct output_hints caching_hints(const struct topo *topo, const struct call *call,
                                  enum streaming streaming);

static inline unsigned caching_pick(struct output_hints hints, const struct call *call)
{
    return call->input == call->output ? hints.in_place : hints.apart;
}

#endif
