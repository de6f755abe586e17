/* A combine of a call with a narrow wire, with the bits that src/reduce gives on a CPU. A thread
 * takes the elements of one counter of noise, or for float8 those of one block. */
#ifndef DEVICE_CUDA_NARROW_CUH
#define DEVICE_CUDA_NARROW_CUH

#include "device/cuda/combine.cuh"
#include "reduce/grid.h"

/* What the wire adds to a `work`, in shared memory too. */
struct narrow_work {
    struct dice terms[SCRIPT_RANKS], result;
    int dtype, wire;
    int result_grid; /* or 0 */
    bool exchanges;
};

INLINE dice dice_of(const script &p, int rank, int chunk, uint64_t start)
{
    script_seed seed = p.style == SCRIPT_DIRECT ? p.seeds[rank] : p.seed;
    return {seed.value + (seed.offset ? *seed.offset : 0), chunk * p.noise_stride + start,
            (uint32_t)rank, HOP_TERM};
}

/* By a whole block, for the slice that starts at that element of each chunk. */
static __device__ __noinline__ void narrow_bind(narrow_work &n, const script &p, script_combine c,
                                                uint64_t start)
{
    bool exchanges = c.traits & TRAIT_EXCHANGES;
    EACH_IN_BLOCK (i, 0, c.k)
        n.terms[i] = exchanges && i ? dice_of(p, c.chunk, c.rank, start)
                                    : dice_of(p, c.rank + i, c.chunk, start);
    if (threadIdx.x != 0)
        return;
    n.result = dice_of(p, c.chunk, c.chunk, start); /* with the seed of the chunk's owner */
    n.result.rank = 0;
    n.result.hop = HOP_RESULT;
    n.dtype = p.dtype;
    n.wire = p.wire;
    n.result_grid = c.traits & TRAIT_FINISHES ? p.result_grid : 0;
    n.exchanges = exchanges;
}

/* `WIRE` is a 16-bit float, or 0 for either float8. */
template <int WIRE> struct narrowing {
    static constexpr int N = WIRE ? int{NOISE_PER_COUNTER} : int{GRID_BLOCK};
    using code = std::conditional_t<WIRE != 0, uint16_t, uint8_t>;
    using values = pack<float, N>;

    struct coded {
        pack<code, N> codes;
        int floor;
    };

    /* bfloat16's grid has float32's binades, so the noise can simply be added. */
    INLINE uint32_t encode_bfloat16(uint32_t bits, uint32_t noise)
    {
        uint32_t magnitude = bits & ~FLOAT32_SIGN, sum = magnitude + noise;
        uint32_t rounded = magnitude > FLOAT32_INFINITY    ? ~FLOAT32_SIGN
                           : magnitude == FLOAT32_INFINITY ? magnitude
                           : sum < FLOAT32_INFINITY        ? sum
                                                           : magnitude;
        return (rounded | (bits & FLOAT32_SIGN)) >> 16;
    }

    INLINE pack<uint16_t, N> draw(const dice &from, span s)
    {
        pack<uint16_t, N> noise;
        EACH (counter, N / NOISE_PER_COUNTER) {
            philox bits = dice_throw(from, s.first + (uint64_t)counter * NOISE_PER_COUNTER);
            EACH (i, NOISE_PER_COUNTER)
                noise.at[counter * NOISE_PER_COUNTER + i] =
                    (uint16_t)(bits.words[i / 2] >> i % 2 * NOISE_BITS);
        }
        return noise;
    }

    INLINE coded encode(int wire, const values &x, const pack<uint16_t, N> &noise)
    {
        uint32_t peak = 0;
        EACH (i, WIRE ? 0 : N) {
            uint32_t magnitude = finite_magnitude(bits_as<uint32_t>(x.at[i]));
            peak = magnitude > peak ? magnitude : peak;
        }
        coded made;
        made.floor = grid_floor(wire, peak);
        grid on = grid_of(WIRE ? WIRE : wire, made.floor);
        EACH (i, N) {
            uint32_t bits = bits_as<uint32_t>(x.at[i]);
            made.codes.at[i] = (code)(WIRE == COVEY_BFLOAT16 ? encode_bfloat16(bits, noise.at[i])
                                                             : grid_encode(on, bits, noise.at[i]));
        }
        return made;
    }

    INLINE values decode(int wire, const coded &from)
    {
        values x;
        EACH (i, N)
            x.at[i] = WIRE == COVEY_BFLOAT16 ? bfloat16_element::widen(from.codes.at[i])
                      : WIRE == COVEY_FLOAT16
                          ? float16_element::widen(from.codes.at[i])
                          : grid_decode(grid_of(wire, from.floor), from.codes.at[i]);
        return x;
    }

    INLINE uint8_t *floor_at(const work &w, int operand, span s)
    {
        return (uint8_t *)w.operands[operand] + w.count + s.first / GRID_BLOCK;
    }

    INLINE values read(const work &w, const narrow_work &n, int source, span s)
    {
        if (WIRE || n.dtype == COVEY_FLOAT32)
            return load<float, N>(w.operands[source], s);
        pack<uint16_t, N> stored = load<uint16_t, N>(w.operands[source], s);
        values x;
        EACH (i, N)
            x.at[i] = bfloat16_element::widen(stored.at[i]);
        return x;
    }

    /* A source is a slot, or else a rank's input. */
    INLINE values fetch(const work &w, const narrow_work &n, int source, span s)
    {
        if (w.traits[source] & TRAIT_CODED)
            return decode(
                n.wire, {load<code, N>(w.operands[source], s), WIRE ? 0 : *floor_at(w, source, s)});
        values x = read(w, n, source, s);
        if (w.traits[source] & TRAIT_SCALED)
            EACH (i, N)
                x.at[i] *= w.scales[source].float32;
        return decode(n.wire, encode(n.wire, x, draw(n.terms[source], s)));
    }

    INLINE void round_result(const narrow_work &n, span s, values &x)
    {
        pack<uint16_t, N> noise = draw(n.result, s);
        if (WIRE || n.result_grid == n.wire)
            x = decode(n.wire, encode(n.wire, x, noise));
        else
            EACH (i, N)
                x.at[i] = bfloat16_element::widen(
                    encode_bfloat16(bits_as<uint32_t>(x.at[i]), noise.at[i]));
    }

    /* The values fit the destination exactly. */
    INLINE void deliver(const work &w, const narrow_work &n, int d, span s, const values &x)
    {
        if (w.traits[d] & TRAIT_CODED) {
            coded made = encode(n.wire, x, {});
            store(w.operands[d], s, made.codes);
            if (!WIRE)
                *floor_at(w, d, s) = (uint8_t)made.floor;
        } else if (WIRE || n.dtype == COVEY_FLOAT32) {
            store(w.operands[d], s, x);
        } else {
            pack<uint16_t, N> narrowed;
            EACH (i, N)
                narrowed.at[i] = bfloat16_element::narrow(x.at[i]);
            store(w.operands[d], s, narrowed);
        }
    }

    INLINE values sum(const work &w, const narrow_work &n, span s)
    {
        auto add = [](values &a, const values &b) {
            EACH (i, N)
                a.at[i] += b.at[i];
        };
        values x = canonical_tree<values, 1>(
            w.k, [&](int source) { return fetch(w, n, source, s); }, add);
        if (w.divisor > 1)
            EACH (i, N)
                x.at[i] /= (float)w.divisor;
        return x;
    }

    static __device__ __noinline__ void exchange(const work &w, const narrow_work &n, span s)
    {
        values both[2];
        for (int i = 0; i < 2; i++)
            both[i] = fetch(w, n, i, s);
        for (int i = 0; i < 2; i++)
            deliver(w, n, 2 + i, s, both[i]);
    }

    static __device__ __noinline__ void run(const work &w, const narrow_work &n, worker me)
    {
        __builtin_assume(__isShared(&w));
        __builtin_assume(__isShared(&n));
        for (uint64_t at = (uint64_t)me.index * N; at < w.count; at += (uint64_t)me.total * N) {
            span s = {at, w.count - at < N ? (int)(w.count - at) : N};
            if (n.exchanges) {
                exchange(w, n, s);
                continue;
            }
            values x = sum(w, n, s);
            if (n.result_grid)
                round_result(n, s, x);
            for (int d = w.k; d < w.k + w.m; d++)
                deliver(w, n, d, s, x);
        }
    }
};

INLINE void narrow(const work &w, const narrow_work &n, worker me)
{
    if (n.wire == COVEY_BFLOAT16)
        narrowing<COVEY_BFLOAT16>::run(w, n, me);
    else if (n.wire == COVEY_FLOAT16)
        narrowing<COVEY_FLOAT16>::run(w, n, me);
    else
        narrowing<0>::run(w, n, me);
}

#endif
