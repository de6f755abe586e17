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

static int levels(int size)
{
    int count = 0;
    while (1 << count < size)
        count++;
    return count;
}

/* Adds the sibling block's sum to this block's. */
static void absorb(struct builder *b, struct team t, int span, struct operand sum,
                   struct operand to)
{
    int other = sibling(t, span);
    enum form form = span == 1 || other + 1 == t.size ? FORM_TERM : FORM_PARTIAL;
    struct operand theirs = plan_wait(b, team_rank(t, speaker(t, other, span)), form, input(0));
    plan_from(b, other < t.me ? theirs : sum);
    plan_from(b, other < t.me ? sum : theirs);
    plan_to(b, to);
    plan_reduce(b, input(0));
    plan_release(b, theirs);
}

static void reduce(struct builder *b, struct team t)
{
    struct operand sum = input(0), partial = plan_scratch(b);
    for (int span = 1; span < t.size; span *= 2) {
        int parent = speaker(t, t.me, 2 * span);
        if (parent != t.me) {
            plan_send_piece(b, sum, team_rank(t, parent), input(0));
            return;
        }
        if (sibling(t, span) < t.size) {
            absorb(b, t, span, sum, 2 * span < t.size ? partial : output(0));
            sum = partial;
        }
    }
}

/* The root's output goes to everyone's, to the largest block first. */
static void spread(struct builder *b, struct team t)
{
    for (int span = (1 << levels(t.size)) / 2; span > 0; span /= 2) {
        if (speaker(t, t.me, span) != t.me || sibling(t, span) >= t.size)
            continue;
        int peer = team_rank(t, speaker(t, sibling(t, span), span));
        if (speaker(t, t.me, 2 * span) == t.me)
            plan_send(b, output(0), peer);
        else
            plan_recv(b, peer, output(0));
    }
}

static void broadcast(struct builder *b, struct team t)
{
    if (t.me == t.root)
        plan_copy(b, input(0), output(0));
    spread(b, t);
}

static void allreduce(struct builder *b, struct team t)
{
    reduce(b, t);
    plan_trailing_lane(b);
    spread(b, t);
}

static struct demand demand(struct shape shape)
{
    bool reduces = kind_is(shape.kind, KIND_REDUCES);
    int reserves = shape.kind == CALL_REDUCE ? 1 : levels(shape.topo->ranks);
    return (struct demand){.reserves = reserves, .scratch = reduces, .partials = reduces};
}

const struct algorithm algorithm_tree = {
    .name = "tree",
    .help = "A binomial tree: reduce up to the root, broadcast down from it.",
    .canonical = true,
    .least_ranks = 2,
    .most_ranks = HOST_MAX_RANKS,
    .demand = demand,
    .build = {[CALL_ALLREDUCE] = allreduce, [CALL_REDUCE] = reduce, [CALL_BROADCAST] = broadcast},
};
