/* A vector unit's kernels: the loops of loops.h with the operators of lanes.h, named as UNIT_TABLE
 * expects. A unit may define SHORT_UNIT, a narrower one that takes whatever is under SHORT_BYTES.
 */
#ifndef REDUCE_KERNELS_H
#define REDUCE_KERNELS_H

#include <string.h>

#include "reduce/lanes.h"
#include "reduce/loops.h"
#include "reduce/passes.h"
#include "reduce/rounding.h"
#include "reduce/unit.h"

#ifdef SHORT_UNIT
#define HAND_OVER_SHORT(bytes, call) \
    if ((bytes) < SHORT_BYTES) {     \
        SHORT_UNIT.call;             \
        return;                      \
    }
#else
#define HAND_OVER_SHORT(bytes, call)
#endif

/* ---- Reductions ---- */

#define OPERANDS void *const *destinations, int m, const void *const *sources, int k

#define FLOAT_BIT(id, name, size, type_class) | ((type_class) == TYPE_FLOAT) << COVEY_##id

/* Whether the type can be reduced in the caller's floating-point mode. */
static ALWAYS_INLINE bool mode_suits(covey_dtype dtype)
{
    return !((0 DTYPES(FLOAT_BIT)) >> dtype & 1) || float_mode_standard(float_mode_get());
}

/* clang-format off */

#define LOOPS(name, packing, parts, apply, vectors, group, pair_loop, rest_attribute) \
    static const struct rule name##_rule = \
        {parts, vectors, group, packing##_unpack, apply, packing##_pack, NULL}; \
    VECTOR_FUNCTION void name##_steps(OPERANDS, size_t at, size_t end, bool stream) \
    { \
        if ((pair_loop) && k == 2) \
            steps_loop(&name##_rule, destinations, m, sources, 2, at, end, stream); \
        else \
            steps_loop(&name##_rule, destinations, m, sources, k, at, end, stream); \
    } \
    rest_attribute VECTOR_FUNCTION void name##_rest(OPERANDS, size_t at, size_t end) \
    { \
        rest_loop(&name##_rule, destinations, m, sources, k, at, end); \
    } \
    static const struct loops name##_loops = \
        {name##_steps, name##_rest, (size_t)(vectors) * VECTOR_BYTES};

/* Most kernels get little code: `cold` compiles their rest for size. The sums that carry the
 * traffic get long steps, more of the tree in registers, and a loop for two sources. */
#define COMPACT_LOOPS(name, packing, parts, apply) \
    LOOPS(name, packing, parts, apply, (parts) == 1 ? 2 : 1, 2, false, __attribute__((cold)))
#define TUNED_LOOPS(name, packing, parts, apply) \
    LOOPS(name, packing, parts, apply, MAX_WIDTH / (parts), 4, true, )

#define COMPACT_ENTRY(name, loops, dtype, size, op) \
    static __attribute__((noinline)) void name(OPERANDS, size_t count, unsigned hints) \
    { \
        size_t bytes = count * (size); \
        HAND_OVER_SHORT(bytes, kernels[dtype][op](destinations, m, sources, k, count, hints)) \
        if (bytes < (loops).step_bytes && mode_suits(dtype)) \
            (loops).rest(destinations, m, sources, k, 0, bytes); \
        else \
            loops_run(destinations, m, sources, k, bytes, hints, &(loops)); \
    }

/* Tuned sums also get straight code for one scalar or a pair: a loss, a count, a norm. */
#ifdef SHORT_UNIT
#define TUNED_ENTRY COMPACT_ENTRY
#else
#define TUNED_ENTRY(name, loops, dtype, size, op) \
    COMPACT_ENTRY(name##_looped, loops, dtype, size, op) \
    VECTOR_FUNCTION void name(OPERANDS, size_t count, unsigned hints) \
    { \
        bool flat = (size) >= 4 && count - 1 < 2 && k <= FLAT_MAX_SOURCES && mode_suits(dtype); \
        if (flat && count == 2) \
            flat_run(&name##_rule, destinations, m, sources, k, (size_t)2 * (size)); \
        else if (flat) \
            flat_run(&name##_rule, destinations, m, sources, k, size); \
        else \
            name##_looped(destinations, m, sources, k, count, hints); \
    }
#endif

#define KERNEL(effort, op, OP, type, dtype, size, packing, parts, lanes) \
    effort##_LOOPS(type##_##op, packing, parts, lanes##_##op) \
    effort##_ENTRY(type##_##op, type##_##op##_loops, dtype, size, COVEY_##OP)
#define COMPARING(...) KERNEL(COMPACT, min, MIN, __VA_ARGS__) KERNEL(COMPACT, max, MAX, __VA_ARGS__)
#define NUMERIC(sum_effort, ...) \
    KERNEL(sum_effort, sum, SUM, __VA_ARGS__) KERNEL(COMPACT, prod, PROD, __VA_ARGS__) \
    COMPARING(__VA_ARGS__)
#define BITWISE(bits, op, OP) \
    COMPACT_ENTRY(uint##bits##_##op, bytes_##op##_loops, COVEY_UINT##bits, (bits) / 8, COVEY_##OP)
#define INTEGER(sum_effort, bits) \
    NUMERIC(sum_effort, uint##bits, COVEY_UINT##bits, (bits) / 8, plain, 1, vuint##bits) \
    COMPARING(int##bits, COVEY_INT##bits, (bits) / 8, plain, 1, vint##bits) \
    BITWISE(bits, and, AND) BITWISE(bits, or, OR) BITWISE(bits, xor, XOR)
#define LOGICAL(op, OP) \
    COMPACT_LOOPS(bytes_##op, plain, 1, vector_##op) \
    KERNEL(COMPACT, op, OP, truth, COVEY_BOOL, 1, truth, 1, vector)

LOGICAL(and, AND)
LOGICAL(or, OR)
LOGICAL(xor, XOR)
INTEGER(COMPACT, 8)
INTEGER(COMPACT, 16)
INTEGER(TUNED, 32)
INTEGER(TUNED, 64)

/*      sum      type      dtype              size packing   parts lanes */
NUMERIC(TUNED,   float64,  COVEY_FLOAT64,     8,   plain,    1,    vfloat64)
NUMERIC(TUNED,   float32,  COVEY_FLOAT32,     4,   plain,    1,    vfloat32)
NUMERIC(TUNED,   float16,  COVEY_FLOAT16,     2,   float16,  2,    vfloat32)
NUMERIC(TUNED,   bfloat16, COVEY_BFLOAT16,    2,   bfloat16, 2,    vfloat32)
NUMERIC(COMPACT, e4m3,     COVEY_FLOAT8_E4M3, 1,   e4m3,     4,    vfloat32)
NUMERIC(COMPACT, e5m2,     COVEY_FLOAT8_E5M2, 1,   e5m2,     4,    vfloat32)

/* clang-format on */

/* ---- Copies ---- */

/* Up to here, the source is still in the first-level cache for each further destination. */
#define COPY_INLINE_BYTES (2 * KIB)
#define COPY_AS_ONE_BYTES (8 * KIB)

/* A copy is a tree of one source. */
static const struct rule copy_rule = {1, MAX_WIDTH, 2, plain_unpack, vector_or, plain_pack, NULL};

VECTOR_FUNCTION void copy_steps(OPERANDS, size_t at, size_t end, bool stream)
{
    (void)k;
    steps_loop(&copy_rule, destinations, m, sources, 1, at, end, stream);
}

static const struct loops copy_loops = {copy_steps, bytes_or_rest, (size_t)MAX_WIDTH *VECTOR_BYTES};

/* Not memcpy: its `rep movsb` is several times slower on AMD processors at some relative
 * alignments, such as that of a malloc buffer and a slot. Between whole lines it is the faster. */
VECTOR_FUNCTION void copy_long(void *const *destinations, int m, const void *source, size_t bytes,
                               unsigned hints)
{
    if (m == 1 && !hints && bytes >= COPY_AS_ONE_BYTES && cpu_has_islands() &&
        ((uintptr_t)destinations[0] | (uintptr_t)source) % CACHE_LINE == 0)
        copy_as_one(destinations[0], source, bytes);
    else
        loops_run(destinations, m, &source, 1, bytes, hints, &copy_loops);
}

/* More than one vector. The last overlaps the one before it. */
VECTOR_INLINE void copy_vectors(char *to, const char *from, size_t bytes)
{
    size_t last = bytes - VECTOR_BYTES;
    UNROLLED
    for (size_t at = 0; at < last; at += VECTOR_BYTES)
        vector_store(to + at, vector_load(from + at));
    vector_store(to + last, vector_load(from + last));
}

VECTOR_FUNCTION void copy(void *const *destinations, int m, const void *source, size_t bytes,
                          unsigned hints)
{
    HAND_OVER_SHORT(bytes, copy(destinations, m, source, bytes, hints))
    if (bytes <= VECTOR_BYTES) {
        for (int d = 0; d < m && bytes; d++)
            vector_store_part(destinations[d], vector_load_part(source, bytes), bytes);
    } else if (bytes <= COPY_INLINE_BYTES && !(hints & COMBINE_STREAM_LAST)) {
        for (int d = 0; d < m; d++)
            copy_vectors(destinations[d], source, bytes);
    } else {
        copy_long(destinations, m, source, bytes, hints);
    }
}

#endif
