/* What the rings share. A holding travels `ahead` hops one way round the circle and the remaining
 * ones the other way, so each link carries each holding at most once. */
#ifndef ALGO_CIRCLE_H
#define ALGO_CIRCLE_H

#include "algo/algorithm.h"

/* A sum starts at the far end of each way and gains a term at each member, up to its owner. */
void circle_reduce_scatter(struct builder *b, const struct level *l, int ahead);
/* Each member starts with its own holding, and passes on the one that it received last. */
void circle_allgather(struct builder *b, const struct level *l, int ahead);

struct cost circle_cost(enum call_kind kind, int members, int ahead);

#endif
