/* Rings: every rank talks only to its two neighbours, and each link carries each chunk once. That
 * is optimal in bandwidth, but latency grows with the ranks. A ring adds each share in its own
 * order, which is not the canonical one. */
#include "algo/algorithm.h"

/* Each rank starts with its own output chunk, and passes on the one that it received last. */
static void circulate(struct builder *b, struct team t)
{
    for (int round = 0; round < t.size - 1; round++) {
        plan_send(b, output(team_back(t, round)), team_next(t));
        plan_recv(b, team_previous(t), output(team_back(t, round + 1)));
    }
}

static void allgather(struct builder *b, struct team t)
{
    plan_copy(b, input(0), output(t.me));
    circulate(b, t);
}

/* Share j starts after rank j and gains a term at each rank, until it ends at rank j. */
static void allreduce(struct builder *b, struct team t)
{
    plan_shares(b, t.size);
    plan_send(b, input(team_back(t, 1)), team_next(t));
    for (int terms = 1; terms < t.size; terms++) {
        int share = team_back(t, terms + 1);
        struct operand piece = input(share);
        plan_from(b, plan_wait(b, team_previous(t), terms == 1 ? FORM_TERM : FORM_PARTIAL, piece));
        plan_from(b, piece);
        plan_to(b,
                share == t.me ? output(share) : plan_reserve(b, team_next(t), FORM_PARTIAL, piece));
        plan_reduce(b, piece);
        plan_settle(b);
    }
    circulate(b, t);
}

static struct demand demand(struct shape shape)
{
    bool reduces = kind_is(shape.kind, KIND_REDUCES);
    return (struct demand){.reserves = (reduces ? 2 : 1) * (shape.topo->ranks - 1),
                           .partials = reduces};
}

const struct algorithm algorithm_ring = {
    .name = "ring",
    .help = "Chunks circle the ranks. Not canonical, so it never reduces on one machine.",
    .canonical = false,
    .least_ranks = 2,
    .most_ranks = HOST_MAX_RANKS,
    .demand = demand,
    .build =
        {[CALL_ALLREDUCE] = allreduce, [CALL_ALLGATHER] = allgather, [CALL_ALLGATHERV] = allgather},
};
