/* A vector unit's share of the general combine: the passes that it makes over a block, and for the
 * sums that training uses, all of those passes fused into one. Wide and narrow operands meet here,
 * so elements keep their order in the lanes. */
#ifndef REDUCE_PASSES_H
#define REDUCE_PASSES_H

#include "reduce/lanes.h"
#include "reduce/loops.h"
#include "reduce/unit.h"

#define FLOAT32_LANES (VECTOR_BYTES / sizeof(float))

/* ---- Passes over a block ---- */

/* `result` maps the vector `v`, whose elements fill a whole one on the wider side. */
#define MAP_STEP(from_size, to_size, result, n)                                                \
    {                                                                                          \
        vector v = vector_load_part((const char *)from + at * (from_size), (n) * (from_size)); \
        vector_store_part((char *)to + at * (to_size), (vector)(result), (n) * (to_size));     \
    }
#define MAP(from_size, to_size, result)                                 \
    size_t lanes = VECTOR_BYTES / max_size(from_size, to_size), at = 0; \
    for (; at + lanes <= count; at += lanes)                            \
        MAP_STEP(from_size, to_size, result, lanes)                     \
    if (at < count)                                                     \
    MAP_STEP(from_size, to_size, result, count - at)

#define CONVERSION(name, from_size, to_size, result)                    \
    VECTOR_FUNCTION void name(void *to, const void *from, size_t count) \
    {                                                                   \
        MAP(from_size, to_size, result)                                 \
    }
#define CONVERSIONS(type, size)                                      \
    CONVERSION(type##_widen, size, sizeof(float), type##_widened(v)) \
    CONVERSION(type##_narrow, sizeof(float), size, type##_narrowed(v))

#define ADJUSTMENT(name, element, result)                                               \
    VECTOR_FUNCTION void name(void *to, const void *from, size_t count, double operand) \
    {                                                                                   \
        element by = (element)operand;                                                  \
        MAP(sizeof(element), sizeof(element), result)                                   \
    }

CONVERSIONS(float16, 2)
CONVERSIONS(bfloat16, 2)
CONVERSIONS(e4m3, 1)
CONVERSIONS(e5m2, 1)
ADJUSTMENT(float32_multiply, float, ((vfloat32)v) * by)
ADJUSTMENT(float64_multiply, double, ((vfloat64)v) * by)
ADJUSTMENT(float32_divide, float, (vfloat32)v / by)
ADJUSTMENT(float64_divide, double, (vfloat64)v / by)

/* ---- Fused sums, of float32 and of the floats half as wide ---- */

typedef vector resize_fn(vector v);

VECTOR_INLINE void step_scale(vector *step, float by)
{
    UNROLLED
    for (int i = 0; i < MAX_WIDTH; i++)
        step[i] = (vector)((vfloat32)step[i] * by);
}

VECTOR_INLINE void step_divide(vector *step, float by)
{
    UNROLLED
    for (int i = 0; i < MAX_WIDTH; i++)
        step[i] = (vector)((vfloat32)step[i] / by);
}

/* Here and below, float32 has no function to resize it. */
VECTOR_INLINE void fused_load(resize_fn *widened, vector *step, const struct combine *combine,
                              ptrdiff_t source, size_t at)
{
    unsigned traits = traits_of(combine->source_traits, source);
    const char *from = combine->sources[source];
    if (!widened || traits & OPERAND_WIDE) {
        UNROLLED
        for (size_t i = 0; i < MAX_WIDTH; i++)
            step[i] = vector_load(from + at * 4 + i * VECTOR_BYTES);
    } else {
        UNROLLED
        for (size_t i = 0; i < MAX_WIDTH; i++)
            step[i] =
                widened(vector_load_part(from + at * 2 + i * VECTOR_BYTES / 2, VECTOR_BYTES / 2));
    }
    if (traits & OPERAND_SCALED)
        step_scale(step, combine->scale.float32);
}

VECTOR_INLINE void fused_store(resize_fn *narrowed, const vector *step,
                               const struct combine *combine, int d, size_t at)
{
    bool stream = combine_streams(combine, d);
    char *to = combine->destinations[d];
    if (!narrowed || traits_of(combine->destination_traits, d) & OPERAND_WIDE) {
        step_store(to + at * 4, step, MAX_WIDTH, stream);
        return;
    }
    vector packed[MAX_WIDTH / 2];
    UNROLLED
    for (size_t i = 0; i < MAX_WIDTH / 2; i++)
        packed[i] = vector_join(narrowed(step[2 * i]), narrowed(step[2 * i + 1]));
    step_store(to + at * 2, packed, MAX_WIDTH / 2, stream);
}

VECTOR_INLINE size_t fused_loop(const struct rule *rule, resize_fn *narrowed,
                                const struct combine *callers, size_t at)
{
    /* A copy that no store can alias stays in registers. */
    struct combine combine = *callers;
    float reciprocal = (float)exact_reciprocal(combine.divisor);
    for (; combine.count - at >= MAX_WIDTH * FLOAT32_LANES; at += MAX_WIDTH * FLOAT32_LANES) {
        vector step[MAX_WIDTH];
        tree_reduce((struct span){rule, at, 0, MAX_WIDTH, true, &combine}, step, combine.sources,
                    combine.k);
        if (reciprocal)
            step_scale(step, reciprocal);
        else if (combine.divisor > 1)
            step_divide(step, (float)combine.divisor);
        for (int d = 0; d < combine.m; d++)
            fused_store(narrowed, step, &combine, d, at);
    }
    return at;
}

#define FUSED_SUM(type, widened, narrowed)                                             \
    VECTOR_LEAF void type##_fused_load(vector *step, const struct combine *combine,    \
                                       ptrdiff_t source, size_t at)                    \
    {                                                                                  \
        fused_load(widened, step, combine, source, at);                                \
    }                                                                                  \
    VECTOR_FUNCTION size_t type##_fused_sum(const struct combine *combine, size_t at)  \
    {                                                                                  \
        static const struct rule rule = {                                              \
            .parts = 1, .group = 4, .apply = vfloat32_sum, .load = type##_fused_load}; \
        return fused_loop(&rule, narrowed, combine, at);                               \
    }

FUSED_SUM(float32, NULL, NULL)
FUSED_SUM(float16, float16_widened, float16_narrowed)
FUSED_SUM(bfloat16, bfloat16_widened, bfloat16_narrowed)

#define FUSED_SUMS                                                                \
    {                                                                             \
        [COVEY_FLOAT32] = float32_fused_sum, [COVEY_FLOAT16] = float16_fused_sum, \
        [COVEY_BFLOAT16] = bfloat16_fused_sum                                     \
    }

#endif
