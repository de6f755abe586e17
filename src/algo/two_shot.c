/* Two shots: each rank sends share j of its input to rank j, which reduces that share straight out
 * of the slots and sends the result on. Every element is reduced once, in two hops for any number
 * of ranks. Sending, reducing and receiving are three lanes, so that slices overlap. */
#include "algo/algorithm.h"
#include "algo/direct.h"
#include "algo/owner.h"

static void shares_to_owners(struct builder *b, struct team t)
{
    direct_deal(b, t);
    plan_lane(b);
    direct_collect(b, t, input(t.me), input(t.me));
}

static void allreduce(struct builder *b, struct team t)
{
    shares_to_owners(b, t);
    owner_allreduce(b, t);
}

static void reduce(struct builder *b, struct team t)
{
    shares_to_owners(b, t);
    owner_reduce(b, t);
}

static struct demand demand(struct shape shape)
{
    return (struct demand){.pool.slots = (uint32_t)shape.topo->ranks};
}

const struct algorithm algorithm_two_shot = {
    .name = "two_shot",
    .help = "Each rank reduces one share of everyone's input, then sends the result on.",
    .canonical = true,
    .one_host = true,
    .least_ranks = 2,
    .most_ranks = HOST_MAX_RANKS,
    .demand = demand,
    .build = {[CALL_ALLREDUCE] = allreduce, [CALL_REDUCE] = reduce},
};
