/* The kernels, which run a script, a snippet, an errand, a chore or a scan. None traps, and every
 * loop that waits ends when the host stops it, or else a little after the operation's deadline. */
#include "device/cuda/boxes.cuh"
#include "device/cuda/chore.cuh"
#include "device/cuda/combine.cuh"
#include "device/cuda/narrow.cuh"
#include "device/cuda/order.cuh"
#include "device/cuda/scan.cuh"

/* In nanoseconds. The beacon lies across the bus, so only a long wait looks at it. */
#define PATIENCE 50000
#define HOSTS_GRACE 5000000000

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

/* ---- Giving up ---- */

/* `P` is a script or a snippet. */
template <class P> INLINE void describe(const P &p)
{
    EACH (i, SIGNATURE_WORDS)
        poke(&p.beacon->signature[i], p.signature[i]);
    poke(&p.beacon->timeout, p.timeout);
}

INLINE void announce(const script &p)
{
    describe(p);
    release(&p.beacon->phase.part.inside, 1);
}

/* Holds the stream until the host has failed the communicator, so that the status is set before
 * any later work runs. */
template <class P>
static __device__ __noinline__ void complain(const P &p, complaint what, int peer, uint64_t count,
                                             const uint64_t *theirs)
{
    beacon *b = p.beacon;
    if (count_in(&p.tally->complaints) == 0) {
        b->accused = peer;
        EACH (i, SIGNATURE_WORDS) {
            b->mine[i] = i == SIGNATURE_COUNT_WORD ? count : p.signature[i];
            b->theirs[i] = theirs ? peek(&theirs[i]) : 0;
        }
        release(&b->complaint, what);
    }
    for (int64_t start = nanoseconds(); !acquire(&b->stopped);)
        if (nanoseconds() - start > HOSTS_GRACE)
            release(&b->stopped, 1);
}

/* ---- Flags ---- */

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

/* ---- Rounds ---- */

/* Slots of different calls overlap, so a slice starts only once all that were lent are back. */
INLINE bool round_open(const cursor &at)
{
    const script &p = at.p;
    bool good = threadIdx.x != 0 || !(peek(&p.tally->broken) || starts_stopped(at));
    if (!__syncthreads_and(good))
        return false;
    if (p.style == SCRIPT_FUSED && at.round == 0)
        EACH_IN_BLOCK (i, 0, 2 * p.ranks)
            good = good && await(p, &rack_of(at, p.rank).lent[i], 0);
    EACH_IN_BLOCK (i, p.rounds[at.round].waits, p.rounds[at.round].signals)
        good =
            good && (!script_is_due(&p, at.slice, p.transfers[i]) || receive(at, p.transfers[i]));
    return __syncthreads_and(good);
}

/* Gives the block's place among all that count themselves in `word`. */
INLINE uint32_t take_place(const cursor &at, uint32_t *word)
{
    __syncthreads();
    if (threadIdx.x == 0)
        at.shared.place = count_in(word);
    __syncthreads();
    return at.shared.place;
}

/* Reads of host memory take turns on the bus, some microseconds each, so one block makes them. The
 * others wait for a block that is running, and whose own waits end. */
INLINE bool round_open_once(const cursor &at)
{
    tally *t = at.p.tally;
    if (take_place(at, &t->starters) == 0) {
        if (!round_open(at))
            poke(&t->broken, 1U);
        EACH_IN_BLOCK (i, 0, 2 * at.p.ranks)
            t->slots[i] = at.shared.slots[i];
        __syncthreads();
        if (threadIdx.x == 0)
            release(&t->opened, 1);
    }
    while (threadIdx.x == 0 && !acquire(&t->opened))
        ;
    __syncthreads();
    EACH_IN_BLOCK (i, 0, 2 * at.p.ranks)
        at.shared.slots[i] = t->slots[i];
    return !peek(&t->broken);
}

INLINE void round_close(const cursor &at)
{
    const script_round *round = &at.p.rounds[at.round];
    __syncthreads();
    EACH_IN_BLOCK (i, round->waits, round[1].waits) {
        script_transfer t = at.p.transfers[i];
        if (script_is_due(&at.p, at.slice, t))
            i < round->signals ? give_back(at, t) : send(at, t);
    }
}

INLINE char *operand_address(const cursor &at, script_operand operand)
{
    uint64_t start = at.slice * at.p.slice * at.p.width;
    if (!(operand.traits & TRAIT_SLOT))
        return at.p.addresses[operand.index] + start;
    if (operand.index < SCRIPT_RANKS)
        return slot_of(at, at.p.rank, operand.index);
    return at.shared.slots[operand.index - SCRIPT_RANKS] + (at.p.windowed ? start : 0);
}

template <class E> INLINE float widened_at(const void *address)
{
    return E::widen(*(const typename E::raw *)address);
}

INLINE float narrow_float_at(int dtype, const void *address)
{
    switch (dtype) {
    case COVEY_FLOAT16:
        return widened_at<float16_element>(address);
    case COVEY_BFLOAT16:
        return widened_at<bfloat16_element>(address);
    case COVEY_FLOAT8_E4M3:
        return widened_at<float8_e4m3_element>(address);
    default:
        return widened_at<float8_e5m2_element>(address);
    }
}

INLINE void scale_read(const script &p, int source, union scale &out)
{
    const void *address = p.scales[source].address;
    bool is_float = p.dtype >= COVEY_FLOAT16 && p.dtype <= COVEY_FLOAT8_E5M2;
    if (!(p.far_scales >> source & 1))
        out = p.scales[source].value;
    else if (p.narrow_scales >> source & 1)
        out.float32 = narrow_float_at(p.dtype, address);
    else if (p.width == 8)
        out.uint64 = *(const uint64_t *)address;
    else if (p.width == 4 || is_float)
        out.uint32 = *(const uint32_t *)address;
    else if (p.width == 2)
        out.uint16 = *(const uint16_t *)address;
    else
        out.uint8 = *(const uint8_t *)address;
}

template <bool NARROWS> INLINE void combine_bind(const cursor &at, script_combine c, uint64_t count)
{
    const script &p = at.p;
    work &w = at.shared.combine;
    __syncthreads();
    EACH_IN_BLOCK (i, 0, c.k + c.m) {
        script_operand operand = p.operands[c.operands + i];
        w.operands[i] = operand_address(at, operand);
        w.traits[i] = operand.traits;
        if (operand.traits & TRAIT_SCALED)
            scale_read(p, i, w.scales[i]);
    }
    if (NARROWS)
        narrow_bind(at.shared.narrowing, p, c, at.slice * p.slice);
    if (threadIdx.x == 0) {
        w.count = count;
        w.k = c.k;
        w.m = c.m;
        w.op = script_op(&p);
        w.divisor = script_divisor(&p, c);
    }
    __syncthreads();
}

/* `me` is the place of the block's first thread. */
template <bool NARROWS> INLINE void combine_run(const cursor &at, script_combine c, worker me)
{
    uint64_t start = at.slice * at.p.slice, whole = at.p.pieces[c.piece];
    if (start >= whole)
        return;
    uint64_t count = whole - start < at.p.slice ? whole - start : at.p.slice;
    if (me.index >= count * at.p.width)
        return;
    combine_bind<NARROWS>(at, c, count);
    const work &w = at.shared.combine;
    me.index += threadIdx.x;
    if (NARROWS)
        narrow(w, at.shared.narrowing, me);
    else if (c.traits & TRAIT_REDUCES)
        reduce(at.p.dtype, w, me);
    else if (c.traits & TRAIT_EXCHANGES)
        exchange_bytes(w, count * at.p.width, me);
    else
        copy_bytes(&w.operands[1], w.m, w.operands[0], count * at.p.width, me);
}

/* A round's combines do not depend on each other. Where blocks share them, each starts at another
 * block, so that small ones run side by side. */
template <bool NARROWS> INLINE void round_work(const cursor &at)
{
    uint32_t blocks = at.p.style == SCRIPT_FUSED ? 1 : gridDim.x;
    for (int i = at.p.rounds[at.round].combines; i < at.p.rounds[at.round + 1].combines; i++)
        combine_run<NARROWS>(at, at.p.combines[i],
                             {(blockIdx.x + i) % blocks * blockDim.x, blocks * blockDim.x});
}

/* ---- Scripts ---- */

template <bool NARROWS> INLINE bool rounds_run(cursor at)
{
    const script &p = at.p;
    for (;;) {
        bool shared = p.style == SCRIPT_STEPWISE && gridDim.x > 1;
        if (p.style != SCRIPT_DIRECT && !(shared ? round_open_once(at) : round_open(at)))
            return false;
        round_work<NARROWS>(at);
        if (p.style != SCRIPT_FUSED)
            return true;
        round_close(at);
        at.round = at.round + 1 == p.n_rounds ? 0 : at.round + 1;
        at.slice += at.round == 0 ? gridDim.x : 0;
        if (at.slice >= p.slices)
            return true;
    }
}

/* True in the block that comes last, which then sees all that the others did. */
INLINE bool arrive(const cursor &at)
{
    tally *t = at.p.tally;
    if (gridDim.x > 1 && take_place(at, &t->arrivals) != gridDim.x - 1)
        return false;
    if (threadIdx.x == 0)
        t->arrivals = t->starters = t->opened = 0;
    __syncthreads();
    return true;
}

template <class P> INLINE void note_lap(const P &p, uint32_t turn, int64_t began)
{
    lap *to = &p.beacon->laps[turn % LAPS];
    lap made = {{p.signature[0], p.signature[1], p.signature[2]}, began, nanoseconds(), 0};
    EACH (i, SIGNATURE_WORDS)
        poke(&to->signature[i], made.signature[i]);
    poke(&to->began, made.began);
    poke(&to->ended, made.ended);
    poke(&to->seal, lap_seal(&made, turn, !p.outcome));
}

/* A broken operation does not count as finished, since peers may still need it. */
template <class P> INLINE void count_out(const P &p, uint32_t finished, int64_t began, bool broken)
{
    p.tally->finished = finished += !broken;
    if (!broken)
        note_lap(p, finished, began);
    poke(&p.beacon->phase.whole, (uint64_t)finished << 32);
    if (p.outcome && !broken)
        poke(&p.outcome->succeeded, p.signature[0]);
}

template <class P> INLINE void finish(const P &p, bool broken)
{
    count_out(p, p.tally->finished, peek(&p.tally->began), broken);
    if (p.outcome)
        release(&p.outcome->ended, p.signature[0]);
}

template <bool NARROWS> INLINE void script_run(const script &p)
{
    __shared__ block shared;
    uint32_t lane = p.style == SCRIPT_FUSED ? blockIdx.x : 0;
    cursor at = {p, shared, lane, p.round, p.first_slice + lane};
    if (p.style != SCRIPT_DIRECT && !p.round && !p.first_slice && !blockIdx.x && !threadIdx.x)
        poke(&p.tally->began, nanoseconds());
    if (!rounds_run<NARROWS>(at))
        poke(&p.tally->broken, 1U);
    if (p.style == SCRIPT_DIRECT || !arrive(at))
        return;
    bool broken = peek(&p.tally->broken);
    if (p.overtakes && p.round == 0 && threadIdx.x == blockDim.x - 1)
        announce(p);
    if (p.style == SCRIPT_STEPWISE && !broken)
        round_close(at);
    __syncthreads();
    if (p.last && threadIdx.x == 0)
        finish(p, broken);
}

extern "C" __global__ void __launch_bounds__(SCRIPT_THREADS, 2)
    covey_run(const __grid_constant__ script p)
{
    script_run<false>(p);
}

/* In one kernel, the rounding would have the other combines spill their registers. */
extern "C" __global__ void __launch_bounds__(SCRIPT_THREADS, 2)
    covey_run_narrow(const __grid_constant__ script p)
{
    script_run<true>(p);
}

/* ---- Snippets ---- */

/* Unrolled, a loop would have more code to fetch. */
#define EACH_ROLLED(i, first, end, step) \
    _Pragma("unroll 1") for (int i = (first); i < (end); i += (step))

INLINE void copy_words(void *to, const void *from, int words, worker me)
{
    EACH_ROLLED (i, me.index, words, me.total)
        ((uint32_t *)to)[i] = ((const uint32_t *)from)[i];
}

/* Counts through the signatures of all boxes that were waited for. */
INLINE bool word_matches(const snippet &p, int i)
{
    const box *b = p.links[i / SIGNATURE_WORDS].box;
    return peek(&b->signature[i % SIGNATURE_WORDS]) == p.signature[i % SIGNATURE_WORDS];
}

INLINE void snippet_bind(const snippet &p, work &w, char *result)
{
    EACH_IN_BLOCK (i, 0, p.k + 1) {
        w.operands[i] = i < p.k ? p.operands[i] : result;
        w.traits[i] = 0;
    }
    if (threadIdx.x == 0) {
        w.count = p.count;
        w.k = p.k;
        w.m = 1;
        w.op = p.op;
        w.divisor = p.divisor;
    }
    __syncthreads();
}

static __device__ __noinline__ void snippet_give_up(const snippet &p)
{
    for (int i = 0; i < SIGNATURE_WORDS * p.waits; i++) {
        const snippet_link &link = p.links[i / SIGNATURE_WORDS];
        if (!word_matches(p, i) && !acquire(&p.beacon->stopped))
            complain(p, COMPLAINT_MISMATCH, link.peer, p.signature[SIGNATURE_COUNT_WORD],
                     link.box->signature);
    }
    poke(&p.tally->broken, 1U);
    if (p.last)
        finish(p, true);
}

/* What give_back, send, announce and finish do, around one fence. */
INLINE void snippet_close(const snippet &p, uint32_t finished, int64_t began)
{
    EACH_ROLLED (i, 0, p.waits, 1)
        poke(&p.links[i].box->full, 0U);
    EACH_ROLLED (i, p.waits, p.n_links, 1) {
        poke(p.links[i].lent, 1U);
        EACH (word, SIGNATURE_WORDS)
            poke(&p.links[i].box->signature[word], p.signature[word]);
        poke(&p.links[i].box->slot, 0U);
    }
    if (p.announces)
        describe(p);
    if (p.last)
        count_out(p, finished, began, false);
    else
        poke(&p.tally->began, began);
    fence_releases();
    EACH_ROLLED (i, 0, p.waits, 1)
        release_fenced(p.links[i].lent, 0U);
    EACH_ROLLED (i, p.waits, p.n_links, 1)
        release_fenced(&p.links[i].box->full, 1U);
    if (p.announces)
        release_fenced(&p.beacon->phase.part.inside, 1U);
    if (p.last && p.outcome)
        release_fenced(&p.outcome->ended, p.signature[0]);
}

/* A short round takes as long as the trips to memory that follow each other, those for code
 * included. So the first warp reads the boxes and the second `stopped`, while the last ones combine
 * into shared memory. The result leaves it only if all is well. */
extern "C" __global__ void __launch_bounds__(SCRIPT_THREADS, 2)
    covey_snippet(const __grid_constant__ snippet p)
{
    __shared__ work w;
    __shared__ pack<char, SNIPPET_BYTES> result;
    worker me = {blockDim.x - 1 - threadIdx.x, blockDim.x};
    bool is_clerk = threadIdx.x == (blockDim.x > 32 ? 32 : 0), good = true;
    uint32_t finished = 0;
    int64_t began = 0;
    if (p.reduces)
        snippet_bind(p, w, result.at);
    if (is_clerk) {
        began = p.first ? nanoseconds() : peek(&p.tally->began);
        finished = peek(&p.tally->finished);
        good = !(peek(&p.beacon->stopped) | peek(&p.tally->broken));
    }
    EACH_ROLLED (i, threadIdx.x, SIGNATURE_WORDS * p.waits, blockDim.x)
        good = good && word_matches(p, i);
    if (good && me.index < p.words)
        p.reduces ? reduce(p.dtype, w, me) : copy_words(result.at, p.operands[0], p.words, me);
    good = __syncthreads_and(good);
    EACH_ROLLED (i, p.k, good ? p.k + p.m : 0, 1)
        copy_words(p.operands[i], result.at, p.words, me);
    __syncthreads();
    if (is_clerk)
        good ? snippet_close(p, finished, began) : snippet_give_up(p);
}

/* ---- Errands ---- */

extern "C" __global__ void __launch_bounds__(SCRIPT_THREADS) covey_errand(const errand *e)
{
    for (uint32_t i = 0, n = e->n_copies; i < n; i++) {
        errand_copy copy = e->copies[i];
        char *to = (char *)copy.to;
        uint32_t first = (blockIdx.x + i) % gridDim.x * blockDim.x;
        copy_bytes(&to, 1, (const char *)copy.from, copy.bytes,
                   {first + threadIdx.x, gridDim.x * blockDim.x});
    }
}
