/* The two kernels that run a script: each round opens, runs its combines, and closes. */
#ifndef DEVICE_CUDA_SCRIPT_CUH
#define DEVICE_CUDA_SCRIPT_CUH

#include "device/cuda/flags.cuh"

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

extern "C" __global__ void __launch_bounds__(SCRIPT_THREADS, SCRIPT_RESIDENT_BLOCKS)
    covey_run(const __grid_constant__ script p)
{
    script_run<false>(p);
}

/* In one kernel, the rounding would have the other combines spill their registers. */
extern "C" __global__ void __launch_bounds__(SCRIPT_THREADS, SCRIPT_RESIDENT_BLOCKS)
    covey_run_narrow(const __grid_constant__ script p)
{
    script_run<true>(p);
}

#endif
