/* Pairs: two shots, with the tree's first level done on the way. Of the neighbours 2i and 2i + 1,
 * the one with the parity of j borrows its partner's share j, adds its own inside that slot, and
 * relays the slot to owner j. So a rank copies only half of its input, and an owner reads half as
 * many slots. An odd last rank has no partner, and sends its terms as they are. */
#include "algo/algorithm.h"
#include "algo/direct.h"
#include "algo/owner.h"

static bool adds(int member, int share)
{
    return member % 2 == share % 2;
}

/* In the order that add_and_relay takes them. */
static void lend_to_partner(struct builder *b, struct team t)
{
    int partner = t.me ^ 1;
    for (int distance = 1; distance <= t.size; distance++) {
        int share = (partner + distance) % t.size;
        if (!adds(partner, share))
            continue;
        struct operand loan =
            plan_reserve_loan(b, team_rank(t, partner), FORM_PARTIAL, input(share));
        plan_copy(b, input(share), loan);
        plan_signal(b, loan);
    }
}

/* This rank's own share comes last, and its pair goes to `kept`. */
static void add_and_relay(struct builder *b, struct team t, struct operand kept)
{
    int partner = t.me ^ 1;
    for (int distance = 1; distance <= t.size; distance++) {
        int share = team_ahead(t, distance);
        if (!adds(t.me, share))
            continue;
        struct operand loan = plan_wait_loan(b, team_rank(t, partner), FORM_PARTIAL, input(share));
        plan_from(b, t.me < partner ? input(share) : loan);
        plan_from(b, t.me < partner ? loan : input(share));
        plan_to(b, share == t.me ? kept : loan);
        plan_reduce(b, input(share));
        if (share == t.me)
            plan_release(b, loan);
        else
            plan_relay(b, loan, team_rank(t, share));
    }
}

static void collect_pairs(struct builder *b, struct team t, struct operand own)
{
    struct operand piece = input(t.me);
    for (int even = 0; even < t.size; even += 2) {
        bool alone = even + 1 == t.size;
        int sender = alone || adds(even, t.me) ? even : even + 1;
        if (sender == t.me)
            plan_from(b, own);
        else if (alone)
            plan_from(b, plan_wait(b, team_rank(t, sender), FORM_TERM, piece));
        else
            plan_from(b, plan_wait_loan(b, team_rank(t, sender), FORM_PARTIAL, piece));
    }
}

static void pairs_to_owners(struct builder *b, struct team t)
{
    struct operand own = input(t.me);
    if ((t.me ^ 1) == t.size) {
        direct_deal(b, t);
        plan_lane(b);
    } else {
        own = scratch(0);
        lend_to_partner(b, t);
        plan_lane(b);
        add_and_relay(b, t, own);
        plan_trailing_lane(b);
    }
    collect_pairs(b, t, own);
}

static void allreduce(struct builder *b, struct team t)
{
    pairs_to_owners(b, t);
    owner_allreduce(b, t);
}

static void reduce(struct builder *b, struct team t)
{
    pairs_to_owners(b, t);
    owner_reduce(b, t);
}

static void reduce_scatter(struct builder *b, struct team t)
{
    pairs_to_owners(b, t);
    owner_reduce_scatter(b, t);
}

static struct demand demand(struct shape shape)
{
    int reserves = shape.topo->ranks % 2 ? shape.topo->ranks : shape.topo->ranks / 2 + 1;
    return (struct demand){.pool.slots = (uint32_t)reserves,
                           .scratch = 1,
                           .partials = true,
                           .crowds = shape.kind == CALL_ALLREDUCE};
}

const struct algorithm algorithm_pairs = {
    .name = "pairs",
    .help = "Neighbours add inside each other's slots, and each share's owner reduces the pairs.",
    .canonical = true,
    .one_host = true,
    .least_ranks = 3,
    .most_ranks = HOST_MAX_RANKS,
    .demand = demand,
    .build = {[CALL_ALLREDUCE] = allreduce,
              [CALL_REDUCE] = reduce,
              [CALL_REDUCE_SCATTER] = reduce_scatter,
              [CALL_REDUCE_SCATTERV] = reduce_scatter},
};
