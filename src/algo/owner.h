/* The second half of algorithms in which member i owns share i of a reduction. The sources of this
 * member's share are already listed; these finish it, and deliver the shares as the call asks. */
#ifndef ALGO_OWNER_H
#define ALGO_OWNER_H

#include "plan/builder.h"

void owner_allreduce(struct builder *b, struct team t);
void owner_reduce(struct builder *b, struct team t);
void owner_reduce_scatter(struct builder *b, struct team t);

#endif
