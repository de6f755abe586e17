/* What the members of a council send each other, and its bytes on a wire. Every letter tells its
 * sender's whole state, so any one makes up for all that were lost before it. */
#ifndef MEMBER_COUNCIL_LETTER_H
#define MEMBER_COUNCIL_LETTER_H

#include "base/buffer.h"
#include "member/council/roll.h"

/* A *wave* is one pass down the tree and up again. From the highest bits down, its number holds a
 * count, 1 + the leader's rank, and whether it is that leader's second pass: the first gathers
 * votes, and the second has a proposal accepted. A higher wave ends all lower ones. */
#define WAVE_SECOND 1
#define WAVE_COUNT_SHIFT 20

static_assert(MAX_RANKS < 1 << (WAVE_COUNT_SHIFT - 1), "a wave has room for its leader");

static inline uint64_t wave_after(uint64_t wave, int leader)
{
    return ((wave >> WAVE_COUNT_SHIFT) + 1) << WAVE_COUNT_SHIFT | (uint64_t)(leader + 1) << 1;
}

/* -1 for one that only serves to end the others. */
static inline int wave_leader(uint64_t wave)
{
    return (int)((wave & ((1U << WAVE_COUNT_SHIFT) - 1)) >> 1) - 1;
}

/* The ranks form a binomial tree under rank 0, in which those below a rank follow it directly. */
static inline int tree_span(int rank, int size)
{
    int span = rank & -rank;
    return rank == 0 || span > size - rank ? size - rank : span;
}

/* Of a proposal: the wave that first made it, and one in which it was accepted. */
struct stamp {
    uint64_t id, wave;
};

enum letter_kind {
    LETTER_STATE,
    LETTER_PING,    /* asks for a state */
    LETTER_REQUEST, /* down the tree */
    LETTER_REPORT,  /* up the tree */
    LETTER_END
};

struct heading {
    uint8_t kind;
    uint8_t out;          /* the sender will never vote or accept again */
    uint16_t strays;      /* some decree has left a silent rank behind */
    int32_t below, above; /* an absent rank that holds it up from there, or -1 */
    int32_t missed;       /* a rank for whose silence the wave `denied` had no quorum */
    uint64_t round;       /* the first that it has not seen decided */
    uint64_t took_part;   /* the last round in which it has cast a vote */
    uint64_t objected;    /* the last round that is known not to end with a successor */
    uint64_t promised, denied;
    struct stamp decided;  /* of the round before */
    uint64_t wave;         /* of a request or a report */
    struct stamp proposed; /* of `proposal` */
};

struct letter {
    struct heading heading;
    /* In a report, the votes of the sender's subtree. In a second request, all that the first wave
     * has gathered. */
    struct roll *tally;
    /* In a second request, what is to be accepted. In a first report, the latest that anybody in
     * the subtree has accepted, if any. */
    struct roll *proposal;
    struct rankset *excluded; /* when it is news, or NULL */
};

/* No letter among `size` ranks is longer. */
size_t letter_most_bytes(int size);

/* Appends it. False if memory is short. */
bool letter_write(const struct letter *letter, struct buffer *out);

/* Gives COVEY_ERR_ARGUMENT unless the bytes are a letter that `sender` may have written, and sets
 * no last error. After a success, letter_free must follow. */
covey_status letter_read(const char *bytes, size_t length, int sender, int size,
                         struct letter *out);
void letter_free(struct letter *letter);

#endif
