/* Recursive doubling: members at distance 1, 2, 4, ... exchange their whole sums, so all have the
 * result after log n hops. It sends the data log n times, which suits small calls, and any call
 * between two members. Neighbours first is the canonical order. */
#include "algo/butterfly.h"

static struct owners everything(const struct level *l, int index, int span)
{
    (void)l, (void)index, (void)span;
    return only(0);
}

/* With a lane for each direction, sending runs ahead and the link never waits for a sum. */
static void swap(struct builder *b, const struct level *l)
{
    level_send(b, l, !l->team.me, only(0));
    plan_trailing_lane(b);
    level_absorb(b, l, !l->team.me, only(0), l->form, true);
}

static void allreduce(struct builder *b, const struct level *l)
{
    struct team t = l->team;
    int width = butterfly_width(t.size);
    if (t.size == 2) {
        swap(b, l);
        return;
    }
    butterfly_reduce(b, l, everything);
    if (t.me >= width)
        level_recv(b, l, t.me - width, only(0));
    else if (t.me + width < t.size)
        level_send(b, l, t.me + width, only(0));
}

static struct cost cost(enum call_kind kind, int members)
{
    (void)kind;
    struct butterfly_load load = butterfly_load(members, 1);
    return (struct cost){.shares = 1,
                         .hops = load.hops,
                         .messages = load.messages,
                         .peers = load.peers,
                         .terms = 1,
                         .sums = load.messages - 1,
                         .scratch = members > 2,
                         .streams = members == 2};
}

const struct algorithm algorithm_doubling = {
    .name = "doubling",
    .help = "Recursive doubling: hosts at distance 1, 2, 4, ... exchange their whole sums.",
    .canonical = true,
    .redundant = true,
    .least_ranks = 2,
    .most_ranks = MAX_RANKS,
    .cost = cost,
    .level = {[CALL_ALLREDUCE] = allreduce},
};
