/* Composes a network algorithm with what happens inside each group of ranks.
 *
 * Groups are the hosts, so that data is reduced within a host before it leaves, and reaches a host
 * once and is shared there. Where the canonical order must hold, they are aligned blocks of ranks
 * within hosts, which are subtrees of the canonical tree. On one host each rank is a group.
 *
 * The chunks are dealt among rails. A rail has one steward in each group, and its stewards are the
 * team that runs the algorithm. Each stage has a lane, so that the stages overlap. */
#ifndef ALGO_HIERARCHY_H
#define ALGO_HIERARCHY_H

#include "algo/algorithm.h"

/* A shape's grouping must have one rail, unless its groups are hosts and its kind allows more: as
 * many as this. Only a reduction may have blocks of several ranks. */
int hierarchy_most_rails(enum call_kind kind, const struct topo *topo);

int hierarchy_groups(struct shape shape);
/* Whether the groups are subtrees of the canonical tree. */
bool hierarchy_is_aligned(struct shape shape);

/* The largest that any rank meets. */
struct extents {
    int group; /* ranks of a group */
    int rails;
    int owners;
    int holding; /* parts that one steward owns */
    int parts;   /* of one rail */
    int chunks;  /* of all rails */
};

/* About how many parts so many holdings have, if one of them is the largest. */
static inline size_t extents_parts(struct extents x, int holdings)
{
    return holdings
               ? (size_t)x.holding + (size_t)(holdings - 1) * (size_t)x.parts / (size_t)x.owners
               : 0;
}

/* `cost` is the algorithm's, among the groups. */
struct extents hierarchy_extents(struct shape shape, struct cost cost);
struct demand hierarchy_demand(struct shape shape, struct cost cost);

void hierarchy_build(struct builder *b, struct shape shape, const struct algorithm *algorithm);

#endif
