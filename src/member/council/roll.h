/* Votes, and what follows from them.
 *
 * The ranks of a communicator decide one *round* after another. Each casts a vote, and the round
 * ends with a *decree*: a roll that has every rank's vote, or the reason why it has none. All ranks
 * that go on get the same decree. A rank without a vote in it takes no part in later rounds. */
#ifndef MEMBER_COUNCIL_ROLL_H
#define MEMBER_COUNCIL_ROLL_H

#include "base/common.h"

enum stance {
    STANCE_UNKNOWN,
    STANCE_VOTED,
    STANCE_SILENT,
    STANCE_UNHEARD,  /* dead, after a silence in which it may have gone on elsewhere */
    STANCE_DEAD,     /* dead or gone, and may have voted in this round before that */
    STANCE_IDLE,     /* dead or gone, and known not to have */
    STANCE_EXCLUDED, /* by some caller's word */
    STANCE_DROPPED,  /* by an earlier decree */
    STANCE_END
};

enum motion {
    MOTION_AGREE,   /* value: flags */
    MOTION_SHRINK,  /* value: the port at which the rank will listen in the successor */
    MOTION_READY,   /* it has built its part of the new communicator */
    MOTION_BALK,    /* value: the status with which that has failed for good, in a shrink */
    MOTION_DECLINE, /* the same in a grow, which is nothing to a shrink that meets this vote */
    MOTION_END
};

struct vote {
    uint64_t value;
    uint8_t stance, motion;
    bool ailing;  /* the communicator had failed for this rank */
    uint8_t tick; /* of an agree: tells nearby sequence numbers apart; 0 if unknown */
    bool lapsed;  /* the last decree was BEARING_LAPSED to this rank */
};

enum ruling {
    RULING_AGREED,    /* all agree */
    RULING_BUILD,     /* all shrink, so the voters are to build the successor */
    RULING_SUCCESSOR, /* all are ready, and nobody has been lost since the last round */
    RULING_BALKED,    /* somebody balks */
    RULING_MIXED,
};

/* A roll in brief. */
struct gist {
    int32_t count[STANCE_END], first[STANCE_END]; /* ranks by stance; `first` is -1 for none */
    int32_t mover[MOTION_END];                    /* the first rank with each motion, or -1 */
    uint64_t flags;                               /* their AND; any other motion counts as 0 */
    bool ailing, all_lapsed;
    enum ruling ruling;
};

/* The votes of the ranks from `first` on. Once it has a second holder, nobody changes it. */
struct roll {
    _Atomic int holds;
    int32_t first, count;
    struct gist gist; /* as of roll_sum_up */
    struct vote votes[];
};

/* All unknown. NULL if memory is short. */
struct roll *roll_new(int first, int count);
/* Both accept NULL. The first gives its argument. */
struct roll *roll_hold(struct roll *roll);
void roll_drop(struct roll *roll);
void roll_sum_up(struct roll *roll);

/* The first rank that this round has found lost or excluded, or -1. */
int gist_first_loss(const struct gist *gist);

/* Whether those who voted outnumber all others who may have voted in this round. Any two such sets
 * have a rank in common. */
bool gist_has_majority(const struct gist *gist);

/* What a decree is to a rank that is about to cast `vote`, or has. It may hold a vote which that
 * rank has taken back since, because its call timed out or had no quorum. A rank that has thus
 * missed an answer goes on only if the next round shows that all others who go on have too. */
enum bearing {
    BEARING_ANSWER, /* it has this very vote */
    BEARING_PAST,   /* it changes nothing for the rank, which votes again */
    BEARING_LAPSED, /* it answers an agree that has failed here; the rank votes again, and says so
                     */
    BEARING_MISSED, /* the others have gone on where this rank cannot follow */
};

enum bearing roll_bearing(const struct roll *decree, int rank, const struct vote *vote);

/* ---- Sets of ranks ---- */

/* Shared like a roll. NULL is the empty set. */
struct rankset {
    _Atomic int holds;
    int32_t n_words;
    uint64_t words[];
};

static inline size_t rankset_words(int size)
{
    return divide_up((size_t)size, 64);
}

/* Empty, with room for the ranks below `size`. NULL if memory is short. */
struct rankset *rankset_new(int size);
struct rankset *rankset_hold(struct rankset *set);
void rankset_drop(struct rankset *set);

static inline void rankset_add(struct rankset *set, int rank)
{
    set->words[rank / 64] |= (uint64_t)1 << rank % 64;
}

static inline bool rankset_has(const struct rankset *set, int rank)
{
    return set && set->words[rank / 64] >> rank % 64 & 1;
}

bool rankset_includes(const struct rankset *set, const struct rankset *part);
/* Gives a hold on the union, or NULL if memory is short. `second` is not NULL. */
struct rankset *rankset_join(const struct rankset *first, struct rankset *second);

#endif
