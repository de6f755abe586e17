/* Double binary tree: each half of the data is reduced up a binary tree of its own, and broadcast
 * down it. A member that has children in one tree is a leaf in the other, so it sends and receives
 * the data twice, as in a ring, but slices take only 2 log n hops and a plan has a dozen messages
 * however many members there are. The order is not the canonical one. */
#include "algo/algorithm.h"

/* The trees are heaps: place p has the children 2p + 1 and 2p + 2. In tree 0 the members stand in
 * their order, from the root on. In tree 1 the upper half come first, and the lower half are turned
 * by one, so that no member is both the parent and the child of another. */
static int place_of(struct team t, int tree)
{
    int half = t.size / 2, number = team_back(t, t.root);
    if (tree == 0)
        return number;
    return number >= half ? number - half : t.size - half + (number + 1) % half;
}

static int member_at(struct team t, int tree, int place)
{
    int half = t.size / 2, upper = t.size - half;
    int number = tree == 0       ? place
                 : place < upper ? place + half
                                 : (place - upper + half - 1) % half;
    return (t.root + number) % t.size;
}

static int leaf_tree(struct team t)
{
    return place_of(t, 0) < t.size / 2;
}

/* Among so few, some pair is parent and child both ways, and a channel belongs to one lane. */
static bool has_lanes(int members)
{
    return members > 5;
}

/* In one lane a member near the top of one tree would hold up the bottom of the other. */
static void next_lane(struct builder *b, const struct level *l)
{
    if (has_lanes(l->team.size))
        plan_trailing_lane(b);
}

static void climb(struct builder *b, const struct level *l, int tree)
{
    struct team t = l->team;
    int place = place_of(t, tree), last = 2 * place + 2 < t.size ? 2 * place + 2 : t.size - 1;
    for (int child = last; child > 2 * place; child--)
        level_absorb(b, l, member_at(t, tree, child), only(tree),
                     2 * child + 1 < t.size ? FORM_PARTIAL : l->form, child == 1);
    if (place > 0)
        level_send(b, l, member_at(t, tree, (place - 1) / 2), only(tree));
}

/* A broadcast's root is a leaf of tree 1, but has that half already. */
static void descend(struct builder *b, const struct level *l, int tree)
{
    struct team t = l->team;
    int place = place_of(t, tree);
    if (place > 0)
        level_recv(b, l, member_at(t, tree, (place - 1) / 2), only(tree));
    for (int child = 2 * place + 1; child <= 2 * place + 2 && child < t.size; child++)
        if (b->kind != CALL_BROADCAST || member_at(t, tree, child) != t.root)
            level_send(b, l, member_at(t, tree, child), only(tree));
}

/* A leaf waits for nobody on the way up, so it goes first. */
static void climb_both(struct builder *b, const struct level *l)
{
    climb(b, l, leaf_tree(l->team));
    next_lane(b, l);
    climb(b, l, !leaf_tree(l->team));
    next_lane(b, l);
}

/* Nobody waits for a leaf on the way down, so it goes last. */
static void descend_both(struct builder *b, const struct level *l)
{
    descend(b, l, !leaf_tree(l->team));
    next_lane(b, l);
    descend(b, l, leaf_tree(l->team));
}

static void allreduce(struct builder *b, const struct level *l)
{
    climb_both(b, l);
    descend_both(b, l);
}

/* The root is the top of tree 0. The other half takes one more hop, from or to the top of tree 1.
 */
static void reduce(struct builder *b, const struct level *l)
{
    climb_both(b, l);
    if (l->team.me == l->team.root)
        level_recv(b, l, member_at(l->team, 1, 0), only(1));
    else if (place_of(l->team, 1) == 0)
        level_send(b, l, l->team.root, only(1));
}

static void broadcast(struct builder *b, const struct level *l)
{
    if (l->team.me == l->team.root) {
        level_send(b, l, member_at(l->team, 1, 0), only(1));
        descend(b, l, 0);
        return;
    }
    if (place_of(l->team, 1) == 0)
        level_recv(b, l, l->team.root, only(1));
    descend_both(b, l);
}

static struct cost cost(enum call_kind kind, int members)
{
    int depth = team_levels(members + 1) - 1, sums = kind == CALL_BROADCAST ? 0 : 2;
    int messages = kind == CALL_ALLREDUCE ? 4 : 3;
    return (struct cost){.shares = 2,
                         .hops = kind == CALL_ALLREDUCE ? 2 * depth : depth + 1,
                         .messages = messages,
                         .peers = members > 4 ? 4 : members - 1,
                         .sums = sums,
                         .results = messages - sums,
                         .scratch = sums,
                         .streams = has_lanes(members),
                         .returns = kind != CALL_BROADCAST};
}

const struct algorithm algorithm_double_tree = {
    .name = "double_tree",
    .help = "Each half goes up and down a binary tree of its own. Not canonical.",
    .least_ranks = 2,
    .most_ranks = MAX_RANKS,
    .cost = cost,
    .level = {[CALL_ALLREDUCE] = allreduce, [CALL_REDUCE] = reduce, [CALL_BROADCAST] = broadcast},
};
