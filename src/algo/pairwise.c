/* Pairwise exchange: every pair of members talks directly, so each byte takes one hop and nothing
 * is passed on. It needs a connection to every other member. An owner gets all terms of its
 * holding, and so reduces them in the canonical order, as well for 3 or 7 members as for 4 or 8. */
#include "algo/algorithm.h"

/* In round r, members i and r - i swap blocks. */
static int partner(struct team t, int round)
{
    return (round + t.size - t.me) % t.size;
}

/* A member sends one round ahead of what it receives. So it has few channels in use at a time, and
 * in place a block has left before another arrives there. */
static void alltoall(struct builder *b, struct team t)
{
    for (int round = 0; round <= t.size; round++) {
        int to = partner(t, round), from = partner(t, round + t.size - 1);
        if (round < t.size && to != t.me)
            plan_send(b, input(to), team_rank(t, to));
        if (round > 0 && from != t.me)
            plan_recv(b, team_rank(t, from), output(from));
    }
    plan_copy(b, input(t.me), output(t.me));
}

static void deal(struct builder *b, const struct level *l)
{
    for (int distance = 1; distance < l->team.size; distance++)
        level_send(b, l, team_ahead(l->team, distance), only(team_ahead(l->team, distance)));
}

static void collect(struct builder *b, const struct level *l)
{
    struct team t = l->team;
    struct operand *terms = plan_table(b, (size_t)t.size, sizeof *terms);
    if (!terms)
        return;
    for (int distance = 1; distance < t.size; distance++)
        terms[team_back(t, distance)] =
            level_wait(b, l, team_back(t, distance), only(t.me), l->form);
    EACH_PART (at, l, only(t.me)) {
        for (int member = 0; member < t.size; member++)
            plan_from(b, member == t.me ? l->held[at.part] : part_of(terms[member], at));
        level_keep(b, l, at.part, true);
    }
    plan_settle(b);
}

static void publish(struct builder *b, const struct level *l)
{
    for (int distance = 1; distance < l->team.size; distance++)
        level_send(b, l, team_ahead(l->team, distance), only(l->team.me));
}

static void assemble(struct builder *b, const struct level *l)
{
    for (int distance = 1; distance < l->team.size; distance++)
        level_recv(b, l, team_back(l->team, distance), only(team_back(l->team, distance)));
}

static void reduce_scatter(struct builder *b, const struct level *l)
{
    deal(b, l);
    plan_trailing_lane(b);
    collect(b, l);
}

static void allgather(struct builder *b, const struct level *l)
{
    publish(b, l);
    plan_trailing_lane(b);
    assemble(b, l);
}

/* Terms and results share their channels, and so a lane. */
static void allreduce(struct builder *b, const struct level *l)
{
    deal(b, l);
    collect(b, l);
    publish(b, l);
    assemble(b, l);
}

static void reduce(struct builder *b, const struct level *l)
{
    deal(b, l);
    collect(b, l);
    if (l->team.me == l->team.root)
        assemble(b, l);
    else
        level_send(b, l, l->team.root, only(l->team.me));
}

static struct cost cost(enum call_kind kind, int members)
{
    int others = members - 1, reduces = kind_is(kind, KIND_REDUCES),
        gathers = kind != CALL_REDUCE_SCATTER;
    return (struct cost){.shares = members,
                         .hops = kind == CALL_ALLTOALL ? others : reduces + gathers,
                         .messages = (reduces + gathers) * others,
                         .peers = others,
                         .terms = reduces * others,
                         .results = gathers * others,
                         .scratch = kind == CALL_REDUCE,
                         .streams = kind == CALL_REDUCE_SCATTER || kind == CALL_ALLGATHER};
}

/* The last partner may still be reading while the next two are written to. */
static struct demand demand(struct shape shape)
{
    return (struct demand){.pool.slots = (uint32_t)shape.topo->most_per_host - 1, .buffered = 4};
}

const struct algorithm algorithm_pairwise = {
    .name = "pairwise",
    .help = "Every pair exchanges directly; in an alltoall, partner by partner.",
    .canonical = true,
    .direct = true,
    .least_ranks = 2,
    .most_ranks = MAX_RANKS,
    .cost = cost,
    .build = {[CALL_ALLTOALL] = alltoall},
    .demand = demand,
    .level = {[CALL_ALLREDUCE] = allreduce,
              [CALL_REDUCE] = reduce,
              [CALL_REDUCE_SCATTER] = reduce_scatter,
              [CALL_ALLGATHER] = allgather},
};
