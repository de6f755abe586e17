/* A level is what a network algorithm works on: a team, and the chunks that it is to reduce or
 * move. The team may be all ranks, or one rank of each host; a member's term may be its own input,
 * or its host's sum; and a member may own one chunk, or those of all the ranks that it stands for.
 * The verbs here hide which, so that an algorithm is written once, in members and their holdings.
 *
 * A member's holding is the chunks that it owns: those that it ends with in a reduce-scatter, and
 * starts with in an all-gather. Any set of holdings travels as one message. */
#ifndef ALGO_LEVEL_H
#define ALGO_LEVEL_H

#include "plan/builder.h"

struct level {
    struct team team;
    int owners;           /* the first so many members each own at least one part */
    const int *first;     /* by owner, and one more: its first part */
    const int *chunks;    /* by part */
    struct operand *held; /* by part: where this member's sum, or the result, lies just now */
    enum form form;       /* of every member's own term */
};

/* `count` owners, from `first` on in steps of `step`, on a circle. */
struct owners {
    int first, count, step;
};

static inline struct owners only(int owner)
{
    return (struct owners){owner, 1, 1};
}

/* Those whose number is `rest` modulo `step`. */
static inline struct owners every(const struct level *l, int rest, int step)
{
    return (struct owners){rest, (l->owners - rest + step - 1) / step, step};
}

struct walk {
    int part;  /* in the level */
    int index; /* in the message */
    int owner, owners_left;
};

static inline struct walk walk_start(const struct level *l, struct owners owners)
{
    return (struct walk){l->first[owners.first], 0, owners.first, owners.count};
}

static inline void walk_on(const struct level *l, struct owners owners, struct walk *at)
{
    at->index++;
    if (++at->part < l->first[at->owner + 1])
        return;
    at->owner = (at->owner + owners.step) % l->owners;
    at->owners_left--;
    at->part = l->first[at->owner];
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `at` is a name */
#define EACH_PART(at, l, owners) \
    for (struct walk at = walk_start(l, owners); at.owners_left; walk_on(l, owners, &at))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline struct operand part_of(struct operand message, struct walk at)
{
    message.index += (uint32_t)at.index;
    return message;
}

/* The chunk that gives a part its length. */
struct operand level_piece(const struct builder *b, const struct level *l, int part);
/* Where a finished part belongs: the output, or scratch if this rank only passes it on. */
struct operand level_result(const struct builder *b, const struct level *l, int part);

/* One message with the parts of `owners`, to or from a member. */
struct operand level_reserve(struct builder *b, const struct level *l, int to, struct owners owners,
                             enum form form);
struct operand level_wait(struct builder *b, const struct level *l, int from, struct owners owners,
                          enum form form);

/* Sends what is held of them. */
void level_send(struct builder *b, const struct level *l, int to, struct owners owners);
/* Receives their results, which are then held. */
void level_recv(struct builder *b, const struct level *l, int from, struct owners owners);

/* Ends the combine whose sources are listed: it goes into scratch, or as the result. */
void level_keep(struct builder *b, const struct level *l, int part, bool finish);
/* Receives a member's sums and adds them to those held, the lower member's first. */
void level_absorb(struct builder *b, const struct level *l, int from, struct owners owners,
                  enum form form, bool finish);

/* An empty message. */
void level_notify(struct builder *b, const struct level *l, int to);
void level_heed(struct builder *b, const struct level *l, int from);

#endif
