/* Two levels: each group reduces to its leader, the leaders allreduce, and each hands the result to
 * its group. A group is an aligned power of two, and so a subtree of the canonical tree, even when
 * the last one is short. Each stage has a lane, so that the levels overlap. */
#include "algo/algorithm.h"
#include "algo/direct.h"

/* The least for which there are no more groups than members of a group. */
static int group_span(int ranks)
{
    int span = 2;
    while (span * span < ranks)
        span *= 2;
    return span;
}

static void allreduce(struct builder *b, struct team t)
{
    int span = group_span(t.size);
    struct team group = team_group(t, span);
    struct operand group_sum = scratch(0);

    direct_reduce(b, group, input(0), group_sum);
    plan_trailing_lane(b);
    if (group.me != group.root) {
        plan_recv_shared(b, group, group.root, output(0));
        return;
    }
    direct_allreduce(b, team_leaders(t, span), group_sum, output(0));
    plan_trailing_lane(b);
    direct_share(b, group, output(0), output(0));
}

static struct demand demand(struct shape shape)
{
    int peers = 2 * (group_span(shape.topo->ranks) - 1);
    return (struct demand){
        .pool.slots = (uint32_t)peers, .scratch = 1, .partials = true, .buffered = 2 * peers};
}

const struct algorithm algorithm_two_level = {
    .name = "two_level",
    .help = "Groups reduce to their leaders, which allreduce and hand the result back.",
    .canonical = true,
    .redundant = true,
    .least_ranks = 3,
    .most_ranks = HOST_MAX_RANKS,
    .demand = demand,
    .build = {[CALL_ALLREDUCE] = allreduce},
};
