/* How the blocks of a script hand slots to other ranks, and wait for theirs. */
#ifndef DEVICE_CUDA_FLAGS_CUH
#define DEVICE_CUDA_FLAGS_CUH

#include "device/cuda/beacon.cuh"
#include "device/cuda/narrow.cuh"

/* In nanoseconds. The beacon lies across the bus, so only a long wait looks at it. */
#define PATIENCE 50000

/* What the threads of a block share. */
struct block {
    work combine;
    narrow_work narrowing;
    char *slots[SCRIPT_BOXES];
    uint32_t place;
};

/* Where a block is in the script. Its `lane` picks its racks and its part of each pool. */
struct cursor {
    const script &p;
    block &shared;
    uint32_t lane, round;
    uint64_t slice;
};

static __device__ __noinline__ bool await_slowly(const script &p, const uint32_t *word,
                                                 uint32_t value)
{
    int64_t start = nanoseconds(), looked = 0;
    while (acquire(word) != value) {
        int64_t waited = nanoseconds() - start;
        if (waited - looked < PATIENCE)
            continue;
        if (!looked)
            announce(p);
        looked = waited;
        if (waited - HOSTS_GRACE > p.timeout)
            complain(p, COMPLAINT_UNWATCHED, 0, p.signature[SIGNATURE_COUNT_WORD], nullptr);
        if (acquire(&p.beacon->stopped))
            return false;
    }
    return true;
}

INLINE bool await(const script &p, const uint32_t *word, uint32_t value)
{
    return acquire(word) == value || await_slowly(p, word, value);
}

INLINE rack &rack_of(const cursor &at, int rank)
{
    return at.p.racks[rank][at.lane];
}

INLINE char *slot_of(const cursor &at, int rank, uint32_t slot)
{
    return at.p.pools[rank] + at.lane * at.p.block_bytes + slot * at.p.slot_bytes;
}

INLINE uint64_t signature_word(const script &p, script_transfer t, int i)
{
    return p.block_counts && i == SIGNATURE_COUNT_WORD ? p.pieces[t.piece] : p.signature[i];
}

/* A host that releases the stream forges flags, but only after it has set `stopped`. */
INLINE bool is_stopped(const script &p)
{
    return p.style == SCRIPT_STEPWISE && acquire(&p.beacon->stopped);
}

/* No peer succeeds without the first slice, so one block's look is enough. */
INLINE bool starts_stopped(const cursor &at)
{
    bool wary = at.p.wary && at.round == 0 && at.slice == 0;
    const script_round &round = at.p.rounds[at.round];
    bool looks_later = !at.p.pairwise && round.waits < round.signals;
    return wary ? acquire(&at.p.beacon->stopped) : !looks_later && is_stopped(at.p);
}

/* A peer whose stream has been released may be using its buffers again. This rank's host will soon
 * know why. Fused, such a peer sends no second card, or else has failed the communicator. */
static __device__ __noinline__ bool read_card(const cursor &at, int peer)
{
    const script &p = at.p;
    const script_card *card = (const script_card *)slot_of(at, peer, 0);
    const beacon *theirs =
        (const beacon *)((const char *)p.beacon + (peer - p.rank) * (int64_t)p.beacon_stride);
    if (peek(&card->window) != p.card.window) {
        complain(p, COMPLAINT_OTHER_WINDOW, peer, p.signature[SIGNATURE_COUNT_WORD], nullptr);
        return false;
    }
    if (p.style == SCRIPT_STEPWISE && acquire(&theirs->stopped)) {
        await(p, &p.beacon->stopped, 1);
        return false;
    }
    EACH (i, 2)
        at.shared.slots[2 * peer + i] = p.addresses[SCRIPT_PARTS + peer] + peek(&card->offsets[i]);
    return true;
}

INLINE void write_card(const cursor &at)
{
    script_card *card = (script_card *)slot_of(at, at.p.rank, 0);
    poke(&card->window, at.p.card.window);
    EACH (i, 2)
        poke(&card->offsets[i], at.p.card.offsets[i]);
}

INLINE bool receive(const cursor &at, script_transfer t)
{
    const script &p = at.p;
    box &b = rack_of(at, p.rank).boxes[t.box];
    /* Stepwise, the stream has waited for the flag. The reads below then cross the bus together. */
    if (p.style == SCRIPT_FUSED && !await(p, &b.full, 1))
        return false;
    uint64_t words[SIGNATURE_WORDS], difference = 0;
    EACH (i, SIGNATURE_WORDS)
        words[i] = peek(&b.signature[i]);
    uint32_t slot = peek(&b.slot);
    if (is_stopped(p))
        return false;
    EACH (i, SIGNATURE_WORDS)
        difference |= words[i] ^ signature_word(p, t, i);
    at.shared.slots[t.box] = slot_of(at, t.box / 2, slot);
    if (difference)
        complain(p, COMPLAINT_MISMATCH, t.box / 2, signature_word(p, t, SIGNATURE_COUNT_WORD),
                 b.signature);
    bool has_work = p.rounds[at.round].combines != p.rounds[at.round + 1].combines;
    return !difference && (!p.windowed || !has_work || read_card(at, t.box / 2));
}

INLINE void send(const cursor &at, script_transfer t)
{
    box &b = rack_of(at, t.box / 2).boxes[script_far_box(&at.p, t)];
    if (at.p.windowed)
        write_card(at);
    poke(&rack_of(at, at.p.rank).lent[t.box], 1U);
    EACH (i, SIGNATURE_WORDS)
        poke(&b.signature[i], signature_word(at.p, t, i));
    poke(&b.slot, uint32_t{t.slot});
    release(&b.full, 1);
}

INLINE void give_back(const cursor &at, script_transfer t)
{
    poke(&rack_of(at, at.p.rank).boxes[t.box].full, 0U);
    release(&rack_of(at, t.box / 2).lent[script_far_box(&at.p, t)], 0);
}

#endif
