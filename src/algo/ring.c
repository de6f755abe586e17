/* Ring: every member sends only to the next, and each link carries each holding once. That is
 * optimal in bandwidth, but latency grows with the members. A ring adds each share in its own
 * order, which is not the canonical one. Cut at the root it is a chain, down which slices follow
 * each other closely. */
#include "algo/circle.h"

static void reduce_scatter(struct builder *b, const struct level *l)
{
    circle_reduce_scatter(b, l, l->team.size - 1);
}

static void allgather(struct builder *b, const struct level *l)
{
    circle_allgather(b, l, l->team.size - 1);
}

static void allreduce(struct builder *b, const struct level *l)
{
    reduce_scatter(b, l);
    allgather(b, l);
}

static void broadcast(struct builder *b, const struct level *l)
{
    struct team t = l->team;
    if (t.me != t.root)
        level_recv(b, l, team_back(t, 1), only(0));
    if (team_ahead(t, 1) != t.root)
        level_send(b, l, team_ahead(t, 1), only(0));
}

/* The chain starts after the root. */
static void reduce(struct builder *b, const struct level *l)
{
    struct team t = l->team;
    if (team_back(t, 1) != t.root)
        level_absorb(b, l, team_back(t, 1), only(0),
                     team_back(t, 2) == t.root ? l->form : FORM_PARTIAL, t.me == t.root);
    if (t.me != t.root)
        level_send(b, l, team_ahead(t, 1), only(0));
}

static struct cost cost(enum call_kind kind, int members)
{
    if (!kind_is(kind, KIND_ROOTED))
        return circle_cost(kind, members, members - 1);
    bool reduces = kind == CALL_REDUCE;
    return (struct cost){.shares = 1,
                         .hops = members - 1,
                         .messages = 1,
                         .peers = members > 2 ? 2 : 1,
                         .terms = reduces && members == 2,
                         .sums = reduces && members > 2,
                         .results = !reduces,
                         .scratch = reduces && members > 2,
                         .streams = true};
}

const struct algorithm algorithm_ring = {
    .name = "ring",
    .help = "Chunks circle the hosts, or follow each other down a chain. Not canonical.",
    .least_ranks = 2,
    .most_ranks = MAX_RANKS,
    .cost = cost,
    .level = {[CALL_ALLREDUCE] = allreduce,
              [CALL_REDUCE] = reduce,
              [CALL_BROADCAST] = broadcast,
              [CALL_REDUCE_SCATTER] = reduce_scatter,
              [CALL_ALLGATHER] = allgather},
};
