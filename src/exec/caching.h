/* Whether a call's output is written around the caches. That changes no result, so each rank
 * decides by its own processor. */
#ifndef EXEC_CACHING_H
#define EXEC_CACHING_H

#include "topo/topo.h"

/* Whether the output of a call that reads and writes that many of the caller's bytes cannot stay in
 * any cache that is much faster than memory. */
bool caching_is_outgrown(const struct topo *topo, size_t input, size_t output);

#endif
