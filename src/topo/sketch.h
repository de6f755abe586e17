/* A topology from a layout as a person types it, for ranks that are never started:
 *
 *     3+1+2     three hosts, with ranks 0 to 2, rank 3, and ranks 4 and 5
 *     12500x8   12500 hosts of 8 ranks; it may be a term of a sum, as in 3x8+4
 *     0,1,0,1   a number for each rank's host */
#ifndef TOPO_SKETCH_H
#define TOPO_SKETCH_H

#include "topo/topo.h"

/* Each host is a machine on which no rank waits for a core. With `apart` its ranks share no memory,
 * as with COVEY_LINKS=tcp. A bad layout gives COVEY_ERR_ARGUMENT and names `what`. `out` can be
 * destroyed either way. */
covey_status topo_sketch(const char *what, const char *layout, bool apart, struct topo *out);

#endif
