/* Stochastic rounding of one element, in integers, so that no floating-point mode or processor can
 * change it. Plain C, which the kernels include too.
 *
 * A grid is the values that a narrow wire can carry, and a code names one of them. Float8 has a
 * grid for each block of elements, which lies where the block's largest finite magnitude does. A
 * value that is on its grid stays as it is, whatever the noise, and a block that has been rounded
 * is on the grid that it would get next. So a result can be passed on without changing. */
#ifndef REDUCE_GRID_H
#define REDUCE_GRID_H

#include <string.h>

#include "reduce/philox.h"

#define FLOAT32_FRACTION_BITS 23
#define FLOAT32_BIAS 127
#define FLOAT32_SIGN 0x80000000u
#define FLOAT32_INFINITY 0x7f800000u

/* ---- Noise ---- */

/* An element has 16 random bits, so a counter serves 8, from its lowest bits up. */
enum { NOISE_BITS = 16, NOISE_PER_COUNTER = 8 };

/* Which of an element's roundings. One that passes on a partial sum has HOP_SUM + its step. */
enum { HOP_TERM, HOP_RESULT, HOP_SUM };

/* Where a rounding's bits come from. `first` is a multiple of GRID_BLOCK. */
struct dice {
    uint64_t seed, first; /* the latter is an element's index within the call */
    uint32_t rank, hop;   /* HOP_RESULT has rank 0, whoever rounds */
};

/* For the elements from `at` on, which counts from the first. */
PORTABLE struct philox dice_throw(struct dice dice, uint64_t at)
{
    uint64_t number = (dice.first + at) / NOISE_PER_COUNTER;
    struct philox counter = {{(uint32_t)number, (uint32_t)(number >> 32), dice.rank, dice.hop}};
    return philox_of(counter, dice.seed);
}

/* ---- Grids ---- */

enum { GRID_BLOCK = 16 };

struct grid {
    int fraction_bits;
    int floor;        /* float32's biased exponent of the least normal value */
    uint32_t largest; /* finite code */
    /* A NaN has all bits below the sign. E4M3 has no infinity, but the wire spares it a code. */
    uint32_t infinity, nan;
};

PORTABLE bool wire_has_blocks(int wire)
{
    return wire == COVEY_FLOAT8_E4M3 || wire == COVEY_FLOAT8_E5M2;
}

/* Sixteenths of a byte for each element. The floors of float8's blocks follow all of the codes. */
PORTABLE size_t wire_weight(int wire)
{
    return wire_has_blocks(wire) ? GRID_BLOCK + 1 : 2 * GRID_BLOCK;
}

PORTABLE size_t weighed_bytes(size_t count, size_t weight)
{
    return (count * weight + GRID_BLOCK - 1) / GRID_BLOCK;
}

/* Only float8 heeds `floor`. */
PORTABLE struct grid grid_of(int wire, int floor)
{
    const struct grid bfloat16 = {7, 1, 0x7f7f, 0x7f80, 0x7fff};
    const struct grid float16 = {10, FLOAT32_BIAS - 14, 0x7bff, 0x7c00, 0x7fff};
    if (!wire_has_blocks(wire))
        return wire == COVEY_BFLOAT16 ? bfloat16 : float16;
    int fraction_bits = wire == COVEY_FLOAT8_E4M3 ? 3 : 2;
    uint32_t last_float32 = ((uint32_t)(256 - floor) << fraction_bits) - 1;
    struct grid block = {fraction_bits, floor, last_float32 < 0x7b ? last_float32 : 0x7b, 0x7c,
                         0x7f};
    return block;
}

PORTABLE uint32_t finite_magnitude(uint32_t bits)
{
    return (bits & ~FLOAT32_SIGN) < FLOAT32_INFINITY ? bits & ~FLOAT32_SIGN : 0;
}

/* Puts the block's peak into the last binade but one, so that there is room to round up. A power of
 * two counts as the end of a binade, since a peak may have been rounded up to it. */
PORTABLE int grid_floor(int wire, uint32_t peak)
{
    int floor =
        ((int32_t)peak - 1) / (1 << FLOAT32_FRACTION_BITS) - (wire == COVEY_FLOAT8_E4M3 ? 13 : 28);
    return floor > 1 ? floor : 1;
}

/* Rounds a float32's magnitude up as often as it is near to the next value, to within 2^-17. */
PORTABLE uint32_t grid_encode(struct grid grid, uint32_t bits, uint32_t noise)
{
    uint32_t magnitude = bits & ~FLOAT32_SIGN, sign = bits & FLOAT32_SIGN ? grid.nan + 1 : 0;
    if (magnitude >= FLOAT32_INFINITY)
        return sign | (magnitude == FLOAT32_INFINITY ? grid.infinity : grid.nan);
    int exponent = (int)(magnitude >> FLOAT32_FRACTION_BITS);
    exponent += !exponent;
    uint32_t significand = magnitude - ((uint32_t)(exponent - 1) << FLOAT32_FRACTION_BITS);
    int binade = exponent > grid.floor ? exponent - grid.floor : 0;
    int shift = grid.floor + binade - exponent + 13 - grid.fraction_bits;
    uint32_t fine = significand << 7 >> (shift < 31 ? shift : 31); /* in 2^-17 of a step */
    uint32_t code = ((uint32_t)binade << grid.fraction_bits) + ((fine + 2 * noise + 1) >> 17);
    return sign | (code < grid.largest ? code : grid.largest);
}

PORTABLE float float_of_bits(uint32_t bits)
{
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

/* Exact, unless subnormal results are flushed. */
PORTABLE float grid_decode(struct grid grid, uint32_t code)
{
    uint32_t magnitude = code & grid.nan, sign = code > grid.nan ? FLOAT32_SIGN : 0;
    if (magnitude >= grid.infinity)
        return float_of_bits(sign |
                             (magnitude == grid.infinity ? FLOAT32_INFINITY : ~FLOAT32_SIGN));
    uint32_t binade = magnitude >> grid.fraction_bits;
    binade -= binade > 0;
    float significand = (float)(magnitude - (binade << grid.fraction_bits)) *
                        (1.0F / (float)(1 << grid.fraction_bits));
    return significand *
           float_of_bits(sign | ((uint32_t)grid.floor + binade) << FLOAT32_FRACTION_BITS);
}

#endif
