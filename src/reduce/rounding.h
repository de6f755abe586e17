/* A vector unit's share of the narrow wire: what grid.h does, for whole blocks of elements. */
#ifndef REDUCE_ROUNDING_H
#define REDUCE_ROUNDING_H

#include "reduce/grid.h"
#include "reduce/passes.h"

#define UNROLLED_WHOLLY _Pragma("GCC unroll 16")
#define BLOCK_VECTORS (GRID_BLOCK / FLOAT32_LANES)

VECTOR_INLINE vector each_lane(uint32_t value)
{
    return (vector){0} + value;
}

/* ---- Noise ---- */

/* A counter in each lane. A round jumbles the even words, so the odd ones are kept jumbled against
 * them, and two rounds restore the order. */
struct counters {
    vector words[4];
};

/* So many sets, side by side, hide a multiplication's latency. */
#define NOISE_SETS (VECTOR_BYTES == 64 ? 2 : 4)
#define SET_ELEMENTS (FLOAT32_LANES * NOISE_PER_COUNTER)

/* The lanes are numbered in the order in which counters_store finds them. */
VECTOR_INLINE struct counters counters_start(struct dice dice, size_t at)
{
    uint64_t first = (dice.first + at) / NOISE_PER_COUNTER;
    vector places;
    UNROLLED_WHOLLY
    for (uint32_t i = 0; i < FLOAT32_LANES; i++)
        places[i] = i % 4 * (FLOAT32_LANES / 4) + i / 4;
    vector low = places + (uint32_t)first, high = (uint32_t)(first >> 32) - (vector)(low < places);
    return (struct counters){{low, vector_jumble(high), each_lane(dice.rank), each_lane(dice.hop)}};
}

VECTOR_INLINE struct counters counters_round(struct counters x, vector key_0, vector key_1)
{
    return (struct counters){{
        vector_multiply_high(x.words[2], PHILOX_FACTOR_2) ^ (x.words[1] ^ key_0),
        x.words[2] * PHILOX_FACTOR_2,
        vector_multiply_high(x.words[0], PHILOX_FACTOR_0) ^ (x.words[3] ^ key_1),
        x.words[0] * PHILOX_FACTOR_0,
    }};
}

VECTOR_INLINE void counters_store(char *to, struct counters x)
{
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        vector front = vector_zip(x.words[0], vector_jumble(x.words[1]), 4, i / 2);
        vector back = vector_zip(x.words[2], vector_jumble(x.words[3]), 4, i / 2);
        vector_store(to + i * VECTOR_BYTES, vector_zip(front, back, 8, i % 2));
    }
}

VECTOR_FUNCTION void noise(uint16_t *to, struct dice dice, size_t count)
{
    _Static_assert(NOISE_UNIT % (NOISE_SETS * SET_ELEMENTS) == 0, "it would overrun");
    for (size_t at = 0; at < count; at += NOISE_SETS * SET_ELEMENTS) {
        struct counters x[NOISE_SETS];
        vector key_0 = each_lane((uint32_t)dice.seed),
               key_1 = each_lane((uint32_t)(dice.seed >> 32));
        UNROLLED
        for (size_t i = 0; i < NOISE_SETS; i++)
            x[i] = counters_start(dice, at + i * SET_ELEMENTS);
        for (int round = 0; round < PHILOX_ROUNDS; round++) {
            UNROLLED
            for (size_t i = 0; i < NOISE_SETS; i++)
                x[i] = counters_round(x[i], key_0, key_1);
            key_0 += PHILOX_KEY_STEP_0;
            key_1 += PHILOX_KEY_STEP_1;
        }
        UNROLLED
        for (size_t i = 0; i < NOISE_SETS; i++)
            counters_store((char *)(to + at + i * SET_ELEMENTS), x[i]);
    }
}

/* ---- One vector of elements ---- */

/* An element of `size` bytes, 1 or 2, for each lane. */
VECTOR_INLINE vector lanes_load(const void *from, size_t size)
{
    return vector_extend(vector_load_part(from, FLOAT32_LANES * size), size);
}

VECTOR_INLINE void lanes_store(char *to, vector v, size_t size)
{
    vector_store_part(to, vector_truncate(v, size), FLOAT32_LANES * size);
}

VECTOR_INLINE vector lanes_encode(struct grid grid, vector bits, vector noise)
{
    vector magnitude = bits & ~FLOAT32_SIGN, floor = each_lane((uint32_t)grid.floor);
    vector exponent = vuint32_max(magnitude >> FLOAT32_FRACTION_BITS, each_lane(1));
    vector significand = magnitude - ((exponent - 1) << FLOAT32_FRACTION_BITS);
    vector level = vuint32_max(exponent, floor);
    vector shift =
        vuint32_min(level - exponent + (13 - (uint32_t)grid.fraction_bits), each_lane(31));
    vector code = ((level - floor) << grid.fraction_bits) +
                  (((significand << 7 >> shift) + 2 * noise + 1) >> 17);
    code = vector_select(above(magnitude, FLOAT32_INFINITY - 1), each_lane(grid.infinity),
                         vuint32_min(code, each_lane(grid.largest)));
    return code | (above(magnitude, FLOAT32_INFINITY) & grid.nan) |
           ((vector)((vint32)bits >> 31) & (grid.nan + 1));
}

VECTOR_INLINE vector lanes_decode(struct grid grid, vector codes)
{
    vector magnitude = codes & grid.nan;
    vector binade = vuint32_max(magnitude >> grid.fraction_bits, each_lane(1)) - 1;
    vfloat32 significand =
        __builtin_convertvector((vint32)(magnitude - (binade << grid.fraction_bits)), vfloat32) *
        (1.0F / (float)(1 << grid.fraction_bits));
    vector finite = vfloat32_prod((vector)significand, (binade + (uint32_t)grid.floor)
                                                           << FLOAT32_FRACTION_BITS);
    return vector_select(above(magnitude, grid.infinity - 1), each_lane(FLOAT32_INFINITY), finite) |
           above(magnitude, grid.infinity) >> 1 | (above(codes, grid.nan) & FLOAT32_SIGN);
}

/* ---- Blocks ---- */

VECTOR_INLINE uint32_t block_peak(const vector *block)
{
    vector peak = {0};
    UNROLLED
    for (size_t i = 0; i < BLOCK_VECTORS; i++) {
        vector magnitude = block[i] & ~FLOAT32_SIGN;
        peak = vuint32_max(peak, magnitude & ~above(magnitude, FLOAT32_INFINITY - 1));
    }
    return vector_peak(peak);
}

VECTOR_INLINE void blocks_encode(covey_dtype wire, struct codes to, const float *from,
                                 const uint16_t *noise, size_t count)
{
    size_t size = wire_has_blocks(wire) ? 1 : 2;
    for (size_t at = 0; at < count; at += GRID_BLOCK) {
        vector block[BLOCK_VECTORS];
        UNROLLED
        for (size_t i = 0; i < BLOCK_VECTORS; i++)
            block[i] = vector_load((const char *)(from + at + i * FLOAT32_LANES));
        struct grid grid =
            grid_of(wire, wire_has_blocks(wire) ? grid_floor(wire, block_peak(block)) : 0);
        if (wire_has_blocks(wire))
            to.floors[at / GRID_BLOCK] = (uint8_t)grid.floor;
        UNROLLED
        for (size_t i = 0, first = at; i < BLOCK_VECTORS; i++, first += FLOAT32_LANES) {
            vector bits = lanes_load(noise + first, 2);
            vector codes = lanes_encode(grid, block[i], bits);
            lanes_store(to.codes + first * size, codes, size);
        }
    }
}

VECTOR_INLINE void blocks_decode(covey_dtype wire, float *to, struct codes from, size_t count)
{
    for (size_t at = 0; at < count; at += FLOAT32_LANES)
        vector_store((char *)(to + at), lanes_decode(grid_of(wire, from.floors[at / GRID_BLOCK]),
                                                     lanes_load(from.codes + at, 1)));
}

#define ENCODER(type, wire)                                                      \
    VECTOR_FUNCTION void type##_wire_encode(struct codes to, const float *from,  \
                                            const uint16_t *noise, size_t count) \
    {                                                                            \
        blocks_encode(wire, to, from, noise, count);                             \
    }
#define DECODER(type, wire)                                                             \
    VECTOR_FUNCTION void type##_wire_decode(float *to, struct codes from, size_t count) \
    {                                                                                   \
        blocks_decode(wire, to, from, count);                                           \
    }

ENCODER(float16, COVEY_FLOAT16)
ENCODER(any_bfloat16, COVEY_BFLOAT16)
ENCODER(e4m3, COVEY_FLOAT8_E4M3)
ENCODER(e5m2, COVEY_FLOAT8_E5M2)
DECODER(e4m3, COVEY_FLOAT8_E4M3)
DECODER(e5m2, COVEY_FLOAT8_E5M2)

/* bfloat16's grid has float32's binades, so up to its largest value the noise can simply be added.
 */
VECTOR_FUNCTION void bfloat16_wire_encode(struct codes to, const float *from, const uint16_t *noise,
                                          size_t count)
{
    vector peak = {0};
    UNROLLED
    for (size_t at = 0; at < count; at += FLOAT32_LANES)
        peak = vuint32_max(peak, vector_load((const char *)(from + at)) & ~FLOAT32_SIGN);
    if (vector_peak(peak) > grid_of(COVEY_BFLOAT16, 0).largest << 16) {
        any_bfloat16_wire_encode(to, from, noise, count);
        return;
    }
    UNROLLED
    for (size_t at = 0; at < count; at += FLOAT32_LANES) {
        vector bits = lanes_load(noise + at, 2);
        vector codes = (vector_load((const char *)(from + at)) + bits) >> 16;
        lanes_store(to.codes + 2 * at, codes, 2);
    }
}

#endif
