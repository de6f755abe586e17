/* One shot: all data goes straight to the ranks that need it, in one hop. Nothing has lower
 * latency, and for calls that only move data nothing copies less. An allreduce makes every rank
 * read all inputs, so it suits small ones only. */
#include "algo/algorithm.h"
#include "algo/direct.h"
#include "algo/owner.h"

static void allreduce(struct builder *b, struct team t)
{
    direct_allreduce(b, t, input(0), output(0));
}

static void reduce(struct builder *b, struct team t)
{
    direct_reduce(b, t, input(0), output(0));
}

static void reduce_scatter(struct builder *b, struct team t)
{
    direct_deal(b, t);
    plan_lane(b);
    direct_collect(b, t, input(t.me), input(t.me));
    owner_reduce_scatter(b, t);
}

static void barrier(struct builder *b, struct team t)
{
    if (t.size == 1) /* nothing to do, but a lane needs a step */
        plan_copy(b, input(0), output(0));
    plan_reserve_near(b, t, FORM_PLAIN, input(0));
    plan_settle(b);
    plan_send_far(b, t, input(0), input(0));
    for (int distance = 1; distance < t.size; distance++)
        plan_hear(b, t, team_ahead(t, distance), FORM_PLAIN, input(0));
    plan_settle(b);
}

/* One pass over the input fills both the message and this rank's own output. */
static void share_and_keep(struct builder *b, struct team t, struct operand to)
{
    plan_send_far(b, t, input(0), input(0));
    plan_from(b, input(0));
    plan_to_near(b, t, FORM_PLAIN, input(0));
    plan_to(b, to);
    plan_move(b, input(0));
    plan_settle(b);
}

static void broadcast(struct builder *b, struct team t)
{
    if (t.me == t.root)
        share_and_keep(b, t, output(0));
    else
        plan_recv_shared(b, t, t.root, output(0));
}

static void allgather(struct builder *b, struct team t)
{
    share_and_keep(b, t, output(t.me));
    plan_lane(b);
    direct_assemble(b, t);
}

/* Where each pair has its own count, each peer and direction needs a lane. */
static void next_peer(struct builder *b)
{
    if (kind_is(b->kind, KIND_PAIRWISE))
        plan_lane(b);
}

/* The nearest sender comes first, since this rank was its first receiver. */
static void receive_blocks(struct builder *b, struct team t)
{
    for (int distance = 1; distance < t.size; distance++) {
        int member = team_back(t, distance);
        next_peer(b);
        plan_recv(b, team_rank(t, member), output(member));
    }
}

static void gather(struct builder *b, struct team t)
{
    if (t.me != t.root) {
        plan_send(b, input(0), team_rank(t, t.root));
        return;
    }
    plan_copy(b, input(0), output(t.me));
    receive_blocks(b, t);
}

static void scatter(struct builder *b, struct team t)
{
    if (t.me != t.root) {
        plan_recv(b, team_rank(t, t.root), output(0));
        return;
    }
    for (int distance = 1; distance < t.size; distance++) {
        int member = team_ahead(t, distance);
        plan_send(b, input(member), team_rank(t, member));
        next_peer(b);
    }
    plan_copy(b, input(t.me), output(0));
}

/* Receiving trails sending, because in place a block arrives where another leaves. */
static void alltoall(struct builder *b, struct team t)
{
    direct_deal(b, t);
    plan_trailing_lane(b);
    plan_copy(b, input(t.me), output(t.me));
    receive_blocks(b, t);
}

static void alltoallv(struct builder *b, struct team t)
{
    for (int distance = 1; distance < t.size; distance++) {
        int member = team_ahead(t, distance);
        plan_send(b, input(member), team_rank(t, member));
        plan_trailing_lane(b);
        plan_recv(b, team_rank(t, member), output(member));
        plan_lane(b);
    }
    plan_copy(b, input(t.me), output(t.me));
}

static struct demand demand(struct shape shape)
{
    void (*build)(struct builder *, struct team) = algorithm_one_shot.build[shape.kind];
    bool deals =
        build == reduce_scatter || build == scatter || build == alltoall || build == alltoallv;
    return (struct demand){.pool.slots = deals ? (uint32_t)shape.topo->most_per_host - 1 : 1,
                           .buffered = 2 * (shape.topo->ranks - shape.topo->least_per_host)};
}

/* Only an allreduce sends and receives in one lane. */
static struct cost cost(enum call_kind kind, int members)
{
    int others = members - 1;
    bool reduces = kind_is(kind, KIND_REDUCES);
    return (struct cost){.shares = 1,
                         .hops = 1,
                         .messages = others,
                         .usual = kind_is(kind, KIND_ROOTED),
                         .peers = others,
                         .terms = reduces ? others : 0,
                         .results = reduces ? 0 : others,
                         .streams = kind != CALL_ALLREDUCE};
}

const struct algorithm algorithm_one_shot = {
    .name = "one_shot",
    .help = "Data goes straight to the ranks that need it, in one hop.",
    .canonical = true,
    .direct = true,
    .redundant = true,
    .least_ranks = 1,
    .most_ranks = MAX_RANKS,
    .cost = cost,
    .demand = demand,
    .build = {[CALL_ALLREDUCE] = allreduce,
              [CALL_REDUCE] = reduce,
              [CALL_BROADCAST] = broadcast,
              [CALL_REDUCE_SCATTER] = reduce_scatter,
              [CALL_ALLGATHER] = allgather,
              [CALL_GATHER] = gather,
              [CALL_SCATTER] = scatter,
              [CALL_ALLTOALL] = alltoall,
              [CALL_BARRIER] = barrier,
              [CALL_REDUCE_SCATTERV] = reduce_scatter,
              [CALL_ALLGATHERV] = allgather,
              [CALL_GATHERV] = gather,
              [CALL_SCATTERV] = scatter,
              [CALL_ALLTOALLV] = alltoallv,
              [CALL_SPLIT] = allgather,
              [CALL_GROW] = allgather,
              [CALL_WINDOW] = allgather},
};
