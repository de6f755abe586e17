/* What the host and the kernels tell each other. Plain C, which the kernels include too.
 *
 * A script is one rank's plan, bound to a call and cut into rounds. A round waits for some slots,
 * runs some combines, signals the slots that it filled and releases those that it waited for. The
 * rounds repeat for each slice. A script travels whole as a kernel's argument, and every flag is
 * reset by whoever it was meant for, so a graph can replay it and needs nothing kept for it. */
#ifndef DEVICE_SCRIPT_H
#define DEVICE_SCRIPT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/types.h"
#include "trace/blemish.h"

enum {
    SCRIPT_RANKS = 32,
    SCRIPT_BOXES = 2 * SCRIPT_RANKS, /* 2 * peer for its direct channel, + 1 for its fan-out */
    SCRIPT_PIECES = 2 * SCRIPT_RANKS,
    SCRIPT_ADDRESSES = 4 * SCRIPT_RANKS,
    SCRIPT_PARTS = 2 * SCRIPT_RANKS, /* where the addresses of a window's parts start */
    SCRIPT_COMBINES = 2 * SCRIPT_RANKS,
    SCRIPT_OPERANDS = 6 * SCRIPT_RANKS,
    SCRIPT_TRANSFERS = 4 * SCRIPT_RANKS,
    SCRIPT_ROUNDS = 4,
};

/* The shape of every kernel's launch. */
enum {
    SCRIPT_THREADS = 512,                     /* per block */
    SCRIPT_BLOCK_BYTES = 16 * SCRIPT_THREADS, /* one vector for each of those */
    SCRIPT_RESIDENT_BLOCKS = 2,               /* that fit on a processor at once */
};

enum { SIGNATURE_WORDS = 3, SIGNATURE_COUNT_WORD = 1 };

struct box {
    uint64_t signature[SIGNATURE_WORDS];
    uint32_t slot; /* in the sender's pool */
    uint32_t full;
};

/* A rank waits only for words of its own rack. Starts as zeroes. */
struct rack {
    struct box boxes[SCRIPT_BOXES];
    uint32_t lent[SCRIPT_BOXES]; /* that peer has yet to release what this rank sent it */
};

/* The sequence numbers of the latest operations that were not replays. */
struct outcome {
    uint64_t succeeded, ended;
};

enum complaint { COMPLAINT_NONE, COMPLAINT_MISMATCH, COMPLAINT_OTHER_WINDOW, COMPLAINT_UNWATCHED };

/* An operation that a stream has finished. Its words cross the bus in any order, and `seal` tells
 * when all have. Times are the GPU's. */
struct lap {
    uint64_t signature[SIGNATURE_WORDS];
    int64_t began, ended;
    uint64_t seal;
};

enum { LAPS = 512 };

/* A rank's stream as its host and its peers' hosts see it, in pinned memory. Starts as zeroes. */
struct beacon {
    uint64_t signature[SIGNATURE_WORDS]; /* of the operation that the stream is in */
    int64_t timeout;
    /* One word to whoever reads it, so that the two never disagree. */
    union phase {
        struct {
            uint32_t inside, finished; /* the stream counts its operations, replays included */
        } part;
        uint64_t whole;
    } phase;
    struct outcome outcome;
    uint32_t stopped; /* sticky; once set, flags mean nothing and no kernel touches data */
    uint32_t complaint;
    int32_t accused;
    uint64_t mine[SIGNATURE_WORDS], theirs[SIGNATURE_WORDS];
    struct lap laps[LAPS]; /* by the count of `finished` */
};

/* What a rank's kernels keep between them, in device memory. Starts as zeroes. */
struct tally {
    uint32_t arrivals, complaints, finished;
    uint32_t broken; /* some block has given up */
    /* Stepwise: the first block to start opens the round for all. */
    uint32_t starters, opened;
    int64_t began; /* the operation */
    char *slots[SCRIPT_BOXES];
};

enum { TALLY_BYTES = 1024 };

enum script_trait {
    /* Operands. Without TRAIT_SLOT, the index is that of an address. With it, indices below
     * SCRIPT_RANKS are this rank's slots, and SCRIPT_RANKS + b is the one that box b names. */
    TRAIT_SLOT = 1,
    TRAIT_WIDE = 2,
    TRAIT_SCALED = 4, /* by the scale whose index is the source's position */
    TRAIT_CODED = 64, /* a slot of a narrow wire; any other source is then rounded to it */
    /* Combines. One with neither of the first two copies bytes. */
    TRAIT_REDUCES = 8,
    TRAIT_EXCHANGES = 16, /* reads two sources, then writes each to its own destination */
    TRAIT_FINISHES = 32,
};

struct script_operand {
    uint8_t index, traits;
};

struct script_combine {
    uint8_t piece, traits, k, m;
    uint8_t operands; /* where its sources, then its destinations, start */
    /* For a narrow wire: source i is that chunk of rank + i. An exchange's second swaps the two. */
    uint8_t rank, chunk;
};

struct script_transfer {
    uint8_t box, slot, piece;
};

/* Where a round's combines start, and its waits, which its signals follow. */
struct script_round {
    uint8_t combines, waits, signals;
};

/* What every slot holds in a call on a window: which one, and where the input and the output lie.
 * The operands of a peer's two boxes then stand for those buffers. */
struct script_card {
    uint64_t window, offsets[2];
};

enum script_style {
    /* One launch. Each block polls flags, for slices of its own, with a rack and a part of the
     * pool of its own. */
    SCRIPT_FUSED,
    /* One launch per round and slice, after the stream has waited for its flags. */
    SCRIPT_STEPWISE,
    /* Combines only, straight between the buffers of several ranks. */
    SCRIPT_DIRECT,
};

struct script_seed {
    uint64_t value;
    const uint64_t *offset; /* or NULL */
};

struct script {
    uint8_t style, dtype, op, width; /* of an element, in bytes */
    uint8_t wire, result_grid;       /* see plan/narrow.h */
    uint8_t rank, ranks, n_rounds;
    uint8_t round;     /* stepwise: the one to run */
    bool last;         /* the operation ends with this launch */
    bool overtakes;    /* stepwise: round 0 has waited for nothing, and announces the operation */
    bool wary;         /* fused: reads `stopped` first, at the cost of a trip over the bus */
    bool block_counts; /* a transfer carries its piece's count */
    bool pairwise;     /* and ends with that piece */
    bool windowed;
    uint32_t beacon_stride; /* from one rank's to the next's, if it is windowed */
    uint32_t far_scales;    /* a bit for each scale that is an address */
    uint32_t narrow_scales; /* and for each of those that is a narrow float's */
    uint64_t signature[SIGNATURE_WORDS];
    int64_t timeout;
    uint64_t slice, slices; /* the elements in one, and how many there are */
    uint64_t first_slice;
    uint64_t slot_bytes, block_bytes; /* the strides of a pool */
    uint64_t noise_stride;
    struct script_seed seed;
    struct script_card card;
    struct beacon *beacon;
    struct tally *tally;
    struct outcome *outcome; /* NULL in a graph */

    struct script_round rounds[SCRIPT_ROUNDS + 1]; /* the one after the last marks the ends */
    struct script_combine combines[SCRIPT_COMBINES];
    struct script_operand operands[SCRIPT_OPERANDS];
    struct script_transfer transfers[SCRIPT_TRANSFERS];
    uint64_t pieces[SCRIPT_PIECES]; /* whole lengths, in elements */
    char *addresses[SCRIPT_ADDRESSES];
    union {
        struct {
            char *pools[SCRIPT_RANKS];
            struct rack *racks[SCRIPT_RANKS];
        };
        struct script_seed seeds[SCRIPT_RANKS]; /* direct: each rank's, in place of `seed` */
    };
    union script_scale {
        union scale value;
        const void *address;
    } scales[SCRIPT_RANKS];
};

PORTABLE uint64_t lap_seal(const struct lap *lap, uint32_t turn, bool is_replay)
{
    uint64_t seal = 2 * (uint64_t)turn + is_replay;
    for (int i = 0; i < SIGNATURE_WORDS; i++)
        seal = seal * 0x9E3779B1 + lap->signature[i];
    return (seal * 0x9E3779B1 + (uint64_t)lap->began) * 0x9E3779B1 + (uint64_t)lap->ended;
}

/* Whether a transfer takes place in that slice. */
PORTABLE bool script_is_due(const struct script *script, uint64_t slice,
                            struct script_transfer transfer)
{
    return !script->pairwise || slice == 0 ||
           slice * script->slice < script->pieces[transfer.piece];
}

/* The same channel, as the peer numbers it. */
PORTABLE int script_far_box(const struct script *script, struct script_transfer transfer)
{
    return 2 * script->rank + transfer.box % 2;
}

PORTABLE uint8_t script_op(const struct script *script)
{
    return script->dtype == COVEY_BOOL && script->op == COVEY_SUM ? (uint8_t)COVEY_MAX : script->op;
}

PORTABLE uint8_t script_divisor(const struct script *script, struct script_combine combine)
{
    return script->op == COVEY_AVG && combine.traits & TRAIT_FINISHES ? script->ranks : 1;
}

enum { SNIPPET_BYTES = 4096, SNIPPET_LINKS = 7, SNIPPET_OPERANDS = SNIPPET_LINKS + 2 };

struct snippet_link {
    struct box *box; /* the receiver's */
    uint32_t *lent;  /* the sender's */
    int peer;
};

/* A stepwise round with at most one small combine, in whole words, and all its addresses found by
 * the host. Every slot is its pool's first. A peer may run the same round from a script. */
struct snippet {
    uint8_t dtype, op, divisor, k, m;
    uint8_t waits, n_links; /* the signals follow the waits */
    bool reduces, announces, first, last;
    uint16_t count, words; /* the combine in elements, and in units of 4 bytes */
    uint64_t signature[SIGNATURE_WORDS];
    int64_t timeout;
    struct beacon *beacon;
    struct tally *tally;
    struct outcome *outcome;
    char *operands[SNIPPET_OPERANDS]; /* k sources, then m destinations */
    struct snippet_link links[SNIPPET_LINKS];
};

/* A look for a NaN among elements that lie side by side. */
struct scan {
    const void *elements;
    uint64_t count, first; /* the latter is the index of the first in its buffer */
    uint64_t signature[SIGNATURE_WORDS];
    struct blemish *blemish;
    uint8_t dtype;
};

struct errand_copy {
    void *to;
    const void *from;
    uint64_t bytes;
};

/* Copies that the host chooses after their kernel was enqueued, in pinned memory. */
struct errand {
    uint32_t state, n_copies;
    struct errand_copy *copies;
};

#endif
