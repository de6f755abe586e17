/* The canonical reduction that recursive doubling and halving share, for any number of members.
 *
 * The members fall into blocks, one for each bit of their number, the largest first: 13 is 8 + 4
 * + 1. The canonical tree is then the first block's, plus that of its tail, which is all later
 * blocks. In a block, members at distance 1, 2, 4, ... exchange their sums. The tail is smaller and
 * so done sooner: it hands its sum to the block's first members, and that spreads alongside the
 * remaining exchanges. So the first block has the result after as many hops as a power of two would
 * take. */
#ifndef ALGO_BUTTERFLY_H
#define ALGO_BUTTERFLY_H

#include "algo/algorithm.h"

struct block {
    int start, size;
    int index;    /* of this member in it */
    int previous; /* the size of the block before, or 0 */
    int next;     /* the size of the block after, or 0 */
};

/* The size of the first block. */
static inline int butterfly_width(int members)
{
    return members ? 1 << (31 - __builtin_clz((unsigned)members)) : 0;
}

struct block butterfly_block(struct team team);

/* Whose parts member `index` of a block sums, once it has heard from `span` members. */
typedef struct owners butterfly_duty(const struct level *l, int index, int span);

/* Leaves each member of the first block holding the results of its duty. */
void butterfly_reduce(struct builder *b, const struct level *l, butterfly_duty *duty);

/* The most that a member sends, with one message to hand a result back to the tail. The volume is
 * that of duties which halve. */
struct butterfly_load {
    int hops, messages, peers, volume;
};

struct butterfly_load butterfly_load(int members, int owners);

#endif
