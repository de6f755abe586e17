/* What the units share: the shape of the canonical tree, and the layout of their tables. */
#ifndef REDUCE_UNIT_H
#define REDUCE_UNIT_H

#include "reduce/reduce.h"

extern const struct reducer scalar_reducer, avx2_reducer, avx512_reducer, neon_reducer;

/* How many of k > 1 leaves lie left of the root: the largest power of two below k. */
static inline int tree_left(int k)
{
    return 1 << (31 - __builtin_clz((unsigned)k - 1));
}

static inline unsigned traits_of(const uint8_t *traits, ptrdiff_t operand)
{
    return traits ? traits[operand] : 0;
}

static inline bool combine_streams(const struct combine *combine, int destination)
{
    return combine->hints & COMBINE_STREAM_LAST && destination == combine->m - 1;
}

/* For a power of two above 1, the factor that gives the quotient's bits sooner. Otherwise 0. */
static inline double exact_reciprocal(int divisor)
{
    return divisor > 1 && !(divisor & (divisor - 1)) ? 1.0 / divisor : 0;
}

void scalar_multiply_integers(void *to, const void *from, size_t count, size_t width,
                              union scale scale);
/* Divides integers toward zero, in place. No vector unit has an instruction for it. */
void scalar_divide_integers(covey_dtype dtype, void *elements, size_t count, int divisor);

/* A unit's fields, from its functions `copy`, <type>_<op> and <type>_<pass>. Signed integers need
 * kernels of their own only to compare. */
/* clang-format off */
#define NUMBER_KERNELS(adds, compares) \
    [COVEY_SUM] = adds##_sum, [COVEY_AVG] = adds##_sum, [COVEY_PREMUL_SUM] = adds##_sum, \
    [COVEY_PROD] = adds##_prod, [COVEY_MIN] = compares##_min, [COVEY_MAX] = compares##_max
#define BIT_KERNELS(type) [COVEY_AND] = type##_and, [COVEY_OR] = type##_or, [COVEY_XOR] = type##_xor
#define INTEGER_ROWS(bits) \
    [COVEY_INT##bits] = {NUMBER_KERNELS(uint##bits, int##bits), BIT_KERNELS(uint##bits)}, \
    [COVEY_UINT##bits] = {NUMBER_KERNELS(uint##bits, uint##bits), BIT_KERNELS(uint##bits)}
#define FLOAT_ROW(id, type) [id] = {NUMBER_KERNELS(type, type)}
#define NARROW_PASSES(pass) { \
    [COVEY_FLOAT16] = float16_##pass, [COVEY_BFLOAT16] = bfloat16_##pass, \
    [COVEY_FLOAT8_E4M3] = e4m3_##pass, [COVEY_FLOAT8_E5M2] = e5m2_##pass}
#define BLOCK_PASSES(pass) {[COVEY_FLOAT8_E4M3] = e4m3_##pass, [COVEY_FLOAT8_E5M2] = e5m2_##pass}
#define WIDE_PASSES(pass) {[COVEY_FLOAT32] = float32_##pass, [COVEY_FLOAT64] = float64_##pass}

#define UNIT_TABLE(unit_name) \
    .name = (unit_name), \
    .copy = copy, \
    .kernels = { \
        INTEGER_ROWS(8), INTEGER_ROWS(16), INTEGER_ROWS(32), INTEGER_ROWS(64), \
        FLOAT_ROW(COVEY_FLOAT16, float16), FLOAT_ROW(COVEY_BFLOAT16, bfloat16), \
        FLOAT_ROW(COVEY_FLOAT32, float32), FLOAT_ROW(COVEY_FLOAT64, float64), \
        FLOAT_ROW(COVEY_FLOAT8_E4M3, e4m3), FLOAT_ROW(COVEY_FLOAT8_E5M2, e5m2), \
        [COVEY_BOOL] = {[COVEY_SUM] = truth_or, [COVEY_MAX] = truth_or, \
                        [COVEY_PROD] = truth_and, [COVEY_MIN] = truth_and, BIT_KERNELS(truth)}}, \
    .widen = NARROW_PASSES(widen), .narrow = NARROW_PASSES(narrow), \
    .noise = noise, .encode = NARROW_PASSES(wire_encode), .decode = BLOCK_PASSES(wire_decode), \
    .multiply = WIDE_PASSES(multiply), .divide = WIDE_PASSES(divide)
/* clang-format on */

#endif
