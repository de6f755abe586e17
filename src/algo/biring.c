/* Bidirectional ring: each holding goes half way round in either direction. It moves the bytes of a
 * ring in half the hops, and while a member works on one neighbour's message, the other's keeps
 * its link busy. */
#include "algo/circle.h"

static void reduce_scatter(struct builder *b, const struct level *l)
{
    circle_reduce_scatter(b, l, l->team.size / 2);
}

static void allgather(struct builder *b, const struct level *l)
{
    circle_allgather(b, l, l->team.size / 2);
}

static void allreduce(struct builder *b, const struct level *l)
{
    reduce_scatter(b, l);
    allgather(b, l);
}

static struct cost cost(enum call_kind kind, int members)
{
    return circle_cost(kind, members, members / 2);
}

const struct algorithm algorithm_biring = {
    .name = "biring",
    .help = "Chunks go half way round the hosts in both directions. Not canonical.",
    .least_ranks = 3,
    .most_ranks = MAX_RANKS,
    .cost = cost,
    .level = {[CALL_ALLREDUCE] = allreduce,
              [CALL_REDUCE_SCATTER] = reduce_scatter,
              [CALL_ALLGATHER] = allgather},
};
