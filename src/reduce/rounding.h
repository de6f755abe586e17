/* A vector unit's share of the narrow wire: what grid.h does, for whole blocks of elements. */
#ifndef REDUCE_ROUNDING_H
#define REDUCE_ROUNDING_H

#include "reduce/grid.h"
#include "reduce/passes.h"

#define UNROLLED_WHOLLY _Pragma("GCC unroll 16")
#define BLOCK_VECTORS (GRID_BLOCK / FLOAT32_LANES)

/* ---- Noise. Every four lanes are one counter. ---- */

#define COUNTERS (VECTOR_BYTES / sizeof(struct philox))
/* So many vectors hide a multiplication's latency, and still leave AVX2 room for the constants. */
#define NOISE_VECTORS 8

VECTOR_INLINE vector each_counter(uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
    vector v;
    UNROLLED_WHOLLY
    for (size_t i = 0; i < FLOAT32_LANES; i++)
        v[i] = (const uint32_t[]){a, b, c, d}[i % 4];
    return v;
}

VECTOR_FUNCTION void noise(uint16_t *to, struct dice dice, size_t count)
{
    _Static_assert(NOISE_UNIT % (NOISE_VECTORS * COUNTERS * NOISE_PER_COUNTER) == 0, "overrun");
    uint64_t number = dice.first / NOISE_PER_COUNTER;
    vuint64 next =
        (vuint64)each_counter((uint32_t)number, (uint32_t)(number >> 32), dice.rank, dice.hop);
    vuint64 numbers = (vuint64)each_counter(UINT32_MAX, UINT32_MAX, 0, 0), places;
    UNROLLED_WHOLLY
    for (size_t i = 0; i < 2 * COUNTERS; i++)
        places[i] = i / 2;
    next += places & numbers;
    const vector factors = each_counter(PHILOX_FACTOR_0, 0, PHILOX_FACTOR_2, 0);
    const vector seed = each_counter((uint32_t)dice.seed, 0, (uint32_t)(dice.seed >> 32), 0);
    for (size_t at = 0; at < count; at += NOISE_VECTORS * COUNTERS * NOISE_PER_COUNTER) {
        vector x[NOISE_VECTORS], key = seed;
        UNROLLED_WHOLLY
        for (size_t i = 0; i < NOISE_VECTORS; i++) {
            x[i] = (vector)next;
            next += numbers & COUNTERS;
        }
        for (int round = 0; round < PHILOX_ROUNDS; round++) {
            UNROLLED_WHOLLY
            for (size_t i = 0; i < NOISE_VECTORS; i++)
                x[i] = vector_reverse_fours(vector_multiply_even(x[i], factors)) ^
                       ((vector)((vuint64)x[i] >> 32) ^ key);
            key += each_counter(PHILOX_KEY_STEP_0, 0, PHILOX_KEY_STEP_1, 0);
        }
        UNROLLED_WHOLLY
        for (size_t i = 0; i < NOISE_VECTORS; i++)
            vector_store((char *)(to + at) + i * VECTOR_BYTES, x[i]);
    }
}

/* ---- One vector of elements ---- */

VECTOR_INLINE vector each_lane(uint32_t value)
{
    return (vector){0} + value;
}

VECTOR_INLINE vector lanes_encode(struct grid grid, vector bits, vector noise)
{
    vector magnitude = bits & ~FLOAT32_SIGN, floor = each_lane((uint32_t)grid.floor);
    vector exponent = vector_greatest(magnitude >> FLOAT32_FRACTION_BITS, each_lane(1));
    vector significand = magnitude - ((exponent - 1) << FLOAT32_FRACTION_BITS);
    vector level = vector_greatest(exponent, floor);
    vector shift =
        vector_least(level - exponent + (13 - (uint32_t)grid.fraction_bits), each_lane(31));
    vector code = ((level - floor) << grid.fraction_bits) +
                  (((significand << 7 >> shift) + 2 * noise + 1) >> 17);
    code = vector_select(above(magnitude, FLOAT32_INFINITY - 1), each_lane(grid.infinity),
                         vector_least(code, each_lane(grid.largest)));
    return code | (above(magnitude, FLOAT32_INFINITY) & grid.nan) |
           ((vector)((vint32)bits >> 31) & (grid.nan + 1));
}

/* bfloat16's grid has float32's binades, so the noise can simply be added. */
VECTOR_INLINE vector lanes_encode_bfloat16(vector bits, vector noise)
{
    vector magnitude = bits & ~FLOAT32_SIGN;
    vector limit = vector_greatest(magnitude, each_lane(FLOAT32_INFINITY - 1));
    vector rounded = vector_least(magnitude + noise, limit);
    return (rounded | above(magnitude, FLOAT32_INFINITY) >> 1 | (bits & FLOAT32_SIGN)) >> 16;
}

VECTOR_INLINE vector lanes_decode(struct grid grid, vector codes)
{
    vector magnitude = codes & grid.nan;
    vector binade = vector_greatest(magnitude >> grid.fraction_bits, each_lane(1)) - 1;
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
        peak = vector_greatest(peak, magnitude & ~above(magnitude, FLOAT32_INFINITY - 1));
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
            vector bits = vector_extend(vector_load_low((const char *)(noise + first), 2), 2);
            vector codes = wire == COVEY_BFLOAT16 ? lanes_encode_bfloat16(block[i], bits)
                                                  : lanes_encode(grid, block[i], bits);
            vector_store_low(to.codes + first * size, vector_truncate(codes, size), size);
        }
    }
}

VECTOR_INLINE void blocks_decode(covey_dtype wire, float *to, struct codes from, size_t count)
{
    for (size_t at = 0; at < count; at += FLOAT32_LANES)
        vector_store((char *)(to + at),
                     lanes_decode(grid_of(wire, from.floors[at / GRID_BLOCK]),
                                  vector_extend(vector_load_low(from.codes + at, 1), 1)));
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
ENCODER(bfloat16, COVEY_BFLOAT16)
ENCODER(e4m3, COVEY_FLOAT8_E4M3)
ENCODER(e5m2, COVEY_FLOAT8_E5M2)
DECODER(e4m3, COVEY_FLOAT8_E4M3)
DECODER(e5m2, COVEY_FLOAT8_E5M2)

#endif
