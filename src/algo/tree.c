/* A binomial tree over aligned blocks of 1, 2, 4, ... members, which is the canonical tree itself.
 * One member speaks for each block: the root if it is in there, or else the block's first. Data
 * takes log n hops, and a rank talks to at most log n others. */
#include "algo/algorithm.h"

/* Who speaks for the block of `span` members that holds `member`. */
static int speaker(struct team t, int member, int span)
{
    return member / span == t.root / span ? t.root : member - member % span;
}

/* The first member of the block that this one's joins on the next level. It may not exist. */
static int sibling(struct team t, int span)
{
    return (t.me - t.me % span) ^ span;
}

static void reduce(struct builder *b, const struct level *l)
{
    struct team t = l->team;
    for (int span = 1; span < t.size; span *= 2) {
        int parent = speaker(t, t.me, 2 * span), other = sibling(t, span);
        if (parent != t.me) {
            level_send(b, l, parent, only(0));
            return;
        }
        enum form form = span == 1 || other + 1 == t.size ? l->form : FORM_PARTIAL;
        if (other < t.size)
            level_absorb(b, l, speaker(t, other, span), only(0), form, 2 * span >= t.size);
    }
}

/* To the largest block first. */
static void broadcast(struct builder *b, const struct level *l)
{
    struct team t = l->team;
    for (int span = (1 << team_levels(t.size)) / 2; span > 0; span /= 2) {
        if (speaker(t, t.me, span) != t.me || sibling(t, span) >= t.size)
            continue;
        int other = speaker(t, sibling(t, span), span);
        if (speaker(t, t.me, 2 * span) == t.me)
            level_send(b, l, other, only(0));
        else
            level_recv(b, l, other, only(0));
    }
}

static void allreduce(struct builder *b, const struct level *l)
{
    reduce(b, l);
    plan_trailing_lane(b);
    broadcast(b, l);
}

static struct cost cost(enum call_kind kind, int members)
{
    int levels = team_levels(members), ways = kind == CALL_ALLREDUCE ? 2 : 1;
    bool reduces = kind_is(kind, KIND_REDUCES);
    return (struct cost){.shares = 1,
                         .hops = ways * levels,
                         .messages = levels,
                         .usual = ways,
                         .peers = levels,
                         .terms = reduces,
                         .sums = reduces ? levels - 1 : 0,
                         .results = reduces ? 0 : levels,
                         .scratch = reduces && members > 2,
                         .streams = true,
                         .returns = kind == CALL_ALLREDUCE};
}

const struct algorithm algorithm_tree = {
    .name = "tree",
    .help = "A binomial tree: reduce up to the root, broadcast down from it.",
    .canonical = true,
    .least_ranks = 2,
    .most_ranks = MAX_RANKS,
    .cost = cost,
    .level = {[CALL_ALLREDUCE] = allreduce, [CALL_REDUCE] = reduce, [CALL_BROADCAST] = broadcast},
};
