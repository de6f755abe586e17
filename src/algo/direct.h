/* Moves in which data goes straight from those who have it to those who need it. They work on any
 * team and any operands, so algorithms are composed from them. */
#ifndef ALGO_DIRECT_H
#define ALGO_DIRECT_H

#include "plan/builder.h"

/* Sends `from` to all other members. */
void direct_share(struct builder *b, struct team t, struct operand from, struct operand piece);

/* Reduces every member's `from`, which is chunk 0 or as long, into `to`: the root's, or all's. */
void direct_reduce(struct builder *b, struct team t, struct operand from, struct operand to);
void direct_allreduce(struct builder *b, struct team t, struct operand from, struct operand to);

/* Sends each other member the input chunk that has its number. */
void direct_deal(struct builder *b, struct team t);

/* Waits for the same operand from each other member, and lists all of them, with this member's
 * `own`, as the sources of the next combine. */
void direct_collect(struct builder *b, struct team t, struct operand own, struct operand piece);

/* Receives what each other member shared, into the output chunk that has its number. */
void direct_assemble(struct builder *b, struct team t);

#endif
