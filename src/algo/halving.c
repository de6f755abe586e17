/* Recursive halving: members at distance 1, 2, 4, ... each give away half of the sums that they
 * still answer for, so a reduce-scatter sends the data once, in log n hops. An allreduce then
 * gathers the shares by retracing those steps, and a reduce by retracing those that lead to the
 * root. Neighbours first is the canonical order. */
#include "algo/butterfly.h"

static struct owners duty(const struct level *l, int index, int span)
{
    return every(l, index % span, span);
}

/* A member beyond the first block has its holding summed by one within. */
static void reduce_scatter(struct builder *b, const struct level *l)
{
    struct team t = l->team;
    int width = butterfly_width(t.size);
    butterfly_reduce(b, l, duty);
    if (t.me >= width)
        level_recv(b, l, t.me - width, only(t.me));
    else if (t.me + width < t.size)
        level_send(b, l, t.me + width, only(t.me + width));
}

static void allreduce(struct builder *b, const struct level *l)
{
    struct block block = butterfly_block(l->team);
    butterfly_reduce(b, l, duty);
    for (int index = block.index; block.previous && index < 2 * block.size; index += block.size)
        level_recv(b, l, block.start - block.previous + index, duty(l, index, 2 * block.size));
    for (int span = block.size / 2; span > 0; span /= 2) {
        struct owners mine = duty(l, block.index, 2 * span);
        if (span == block.next && block.index < 2 * span)
            level_send(b, l, block.start + block.size + block.index % span, mine);
        level_send(b, l, l->team.me ^ span, mine);
        level_recv(b, l, l->team.me ^ span, duty(l, block.index ^ span, 2 * span));
    }
}

static void reduce(struct builder *b, const struct level *l)
{
    struct team t = l->team;
    int width = butterfly_width(t.size), collector = t.root < width ? t.root : t.root - width;
    butterfly_reduce(b, l, duty);
    if (t.me == t.root && t.me >= width)
        level_recv(b, l, collector, duty(l, 0, 1));
    for (int span = width / 2; t.me < width && span > 0; span /= 2) {
        if ((t.me ^ collector) & span) {
            level_send(b, l, t.me ^ span, duty(l, t.me, 2 * span));
            return;
        }
        level_recv(b, l, t.me ^ span, duty(l, t.me ^ span, 2 * span));
    }
    if (t.me == collector && t.me != t.root)
        level_send(b, l, t.root, duty(l, 0, 1));
}

/* On the way back a member gets each result once, and one of them may also pass them to a tail. */
static struct cost cost(enum call_kind kind, int members)
{
    int width = butterfly_width(members), owners = kind == CALL_REDUCE_SCATTER ? members : width;
    struct butterfly_load load = butterfly_load(members, owners);
    struct cost cost = {.shares = width,
                        .hops = load.hops,
                        .messages = load.messages,
                        .peers = load.peers,
                        .terms = (owners + 1) / 2,
                        .sums = load.volume - (owners + 1) / 2,
                        .widest = (owners + 1) / 2,
                        .scratch = members > 2};
    if (kind == CALL_REDUCE_SCATTER)
        return cost;
    bool uneven = members > width;
    int last = members & -members;
    cost.hops += team_levels(width);
    cost.messages += team_levels(width);
    cost.results = width - 1 + (!uneven ? 0 : kind == CALL_REDUCE ? 1 : width / (2 * last));
    cost.widest = kind == CALL_REDUCE && uneven ? width : cost.widest;
    cost.scratch |= kind == CALL_REDUCE;
    return cost;
}

const struct algorithm algorithm_halving = {
    .name = "halving",
    .help = "Recursive halving: hosts at distance 1, 2, 4, ... split the sums between them.",
    .canonical = true,
    .least_ranks = 2,
    .most_ranks = MAX_RANKS,
    .cost = cost,
    .level = {[CALL_ALLREDUCE] = allreduce,
              [CALL_REDUCE] = reduce,
              [CALL_REDUCE_SCATTER] = reduce_scatter},
};
