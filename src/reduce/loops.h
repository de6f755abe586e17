/* The loops of every vector kernel. A kernel is these loops with its rule inlined, and makes one
 * pass over memory at any k. All sources are read at an offset before any destination is written
 * there, which makes it safe in place. */
#ifndef REDUCE_LOOPS_H
#define REDUCE_LOOPS_H

#include "base/cpu.h"
#include "reduce/cpu.h"
#include "reduce/reduce.h"
#include "reduce/vector.h"

#define UNROLLED _Pragma("GCC unroll 4")

/* The most vectors that accumulate side by side. */
#define MAX_WIDTH 4

/* Each level of the tree above the pairs holds at most one subtree that waits for its sibling. */
#define MAX_LEVELS 9
_Static_assert(2 << MAX_LEVELS >= HOST_MAX_RANKS, "the tree is too low");

struct rule {
    int parts;   /* that a stored vector unpacks into */
    int vectors; /* stored ones in a step; times `parts`, at most MAX_WIDTH */
    int group;   /* sources that are reduced in registers: 2 or 4 */
    vector (*unpack)(vector v, int part);
    vector (*apply)(vector a, vector b);
    vector (*pack)(const vector *parts);
    /* If set, loads a step of source i in place of span_load, from element `at` on. */
    void (*load)(vector *out, const struct combine *combine, ptrdiff_t i, size_t at);
};

/* The bytes in hand, the same in every operand: whole vectors, or `part` bytes of a single one. */
struct span {
    const struct rule *rule;
    size_t at, part;
    int vectors;
    bool whole;
    const struct combine *combine; /* for the rule's own load */
};

VECTOR_INLINE void span_load(struct span span, vector *out, const void *const *source)
{
    if (span.rule->load) {
        span.rule->load(out, span.combine, source - span.combine->sources, span.at);
        return;
    }
    const char *from = (const char *)*source + span.at;
    UNROLLED
    for (int i = 0; i < span.vectors; i++) {
        vector v = span.whole ? vector_load(from + (size_t)i * VECTOR_BYTES)
                              : vector_load_part(from, span.part);
        UNROLLED
        for (int part = 0; part < span.rule->parts; part++)
            out[i * span.rule->parts + part] = span.rule->unpack(v, part);
    }
}

VECTOR_INLINE void span_apply(struct span span, vector *out, const vector *other)
{
    UNROLLED
    for (int i = 0; i < span.vectors * span.rule->parts; i++)
        out[i] = span.rule->apply(out[i], other[i]);
}

VECTOR_INLINE void span_keep(struct span span, vector *out, const vector *in)
{
    UNROLLED
    for (int i = 0; i < span.vectors * span.rule->parts; i++)
        out[i] = in[i];
}

/* The first two of k sources, or the only one. */
VECTOR_INLINE void pair_reduce(struct span span, vector *out, const void *const *sources, int k)
{
    span_load(span, out, sources);
    if (LIKELY(k > 1)) {
        vector right[MAX_WIDTH];
        span_load(span, right, sources + 1);
        span_apply(span, out, right);
    }
}

VECTOR_INLINE void group_reduce(struct span span, vector *out, const void *const *sources, int k)
{
    pair_reduce(span, out, sources, k);
    if (span.rule->group > 2 && k > 2) {
        vector right[MAX_WIDTH];
        pair_reduce(span, right, sources + 2, k - 2);
        span_apply(span, out, right);
    }
}

/* Groups merge as the bits of a counter carry. What still waits after the last group are the left
 * subtrees along the tree's right edge. Every operator commutes, so sides do not matter. */
VECTOR_INLINE void tree_reduce(struct span span, vector *out, const void *const *sources, int k)
{
    vector waiting[MAX_LEVELS][MAX_WIDTH];
    size_t levels = 0;
    for (unsigned groups = 0;; groups++, sources += span.rule->group, k -= span.rule->group) {
        group_reduce(span, out, sources, k);
        if (k <= span.rule->group)
            break;
        for (unsigned carry = groups; carry & 1; carry >>= 1)
            span_apply(span, out, waiting[--levels]);
        span_keep(span, waiting[levels++], out);
    }
    while (levels)
        span_apply(span, out, waiting[--levels]);
}

/* Up to eight sources, and below up to sixteen, with no loop and no stack. */
VECTOR_INLINE void eight_reduce(struct span span, vector *out, const void *const *sources, int k)
{
    group_reduce(span, out, sources, k);
    if (k > 4) {
        vector right[MAX_WIDTH];
        group_reduce(span, right, sources + 4, k - 4);
        span_apply(span, out, right);
    }
}

#define FLAT_MAX_SOURCES 16

/* A few bytes, where every instruction counts. The rule's group is 4. */
VECTOR_INLINE void flat_run(const struct rule *rule, void *const *destinations, int m,
                            const void *const *sources, int k, size_t bytes)
{
    struct span span = {rule, 0, bytes, 1, false, NULL};
    vector result[MAX_WIDTH], right[MAX_WIDTH];
    eight_reduce(span, result, sources, k);
    if (k > 8) {
        eight_reduce(span, right, sources + 8, k - 8);
        span_apply(span, result, right);
    }
    vector packed = rule->pack(result);
    do
        vector_store_part(*destinations++, packed, bytes);
    while (--m);
}

/* The two loops of a kernel, over the bytes from `at` to `end`. `steps` takes whole steps, and
 * streams to destination m too if told to. `rest` takes any number of elements. */
typedef void steps_fn(void *const *destinations, int m, const void *const *sources, int k,
                      size_t at, size_t end, bool stream);
typedef void rest_fn(void *const *destinations, int m, const void *const *sources, int k, size_t at,
                     size_t end);

VECTOR_INLINE void step_store(char *to, const vector *step, int vectors, bool stream)
{
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        if (stream)
            vector_stream(to + (size_t)i * VECTOR_BYTES, step[i]);
        else
            vector_store(to + (size_t)i * VECTOR_BYTES, step[i]);
    }
}

/* The first destination is mostly a slot whose lines another core still holds. Stores would ask for
 * them one after the other; asking ahead overlaps those round trips. */
#define CLAIM_AHEAD KIB

VECTOR_INLINE void claim_lines(const char *start, int bytes)
{
    UNROLLED
    for (int at = 0; at < bytes; at += CACHE_LINE)
        prefetch_for_writing(start + at);
}

VECTOR_INLINE void steps_loop(const struct rule *rule, void *const *destinations, int m,
                              const void *const *sources, int k, size_t at, size_t end, bool stream)
{
    for (; at < end; at += (size_t)rule->vectors * VECTOR_BYTES) {
        if (m && at + CLAIM_AHEAD < end)
            claim_lines((char *)destinations[0] + at + CLAIM_AHEAD, rule->vectors * VECTOR_BYTES);
        vector result[MAX_WIDTH], packed[MAX_WIDTH];
        tree_reduce((struct span){rule, at, 0, rule->vectors, true, NULL}, result, sources, k);
        UNROLLED
        for (int i = 0; i < rule->vectors; i++)
            packed[i] = rule->pack(&result[(ptrdiff_t)i * rule->parts]);
        for (int d = 0; d < m; d++)
            step_store((char *)destinations[d] + at, packed, rule->vectors, false);
        if (stream)
            step_store((char *)destinations[m] + at, packed, rule->vectors, true);
    }
}

VECTOR_INLINE void rest_loop(const struct rule *rule, void *const *destinations, int m,
                             const void *const *sources, int k, size_t at, size_t end)
{
    for (; at < end; at += VECTOR_BYTES) {
        size_t part = min_size(end - at, VECTOR_BYTES);
        vector result[MAX_WIDTH];
        tree_reduce((struct span){rule, at, part, 1, false, NULL}, result, sources, k);
        vector packed = rule->pack(result);
        for (int d = 0; d < m; d++)
            vector_store_part((char *)destinations[d] + at, packed, part);
    }
}

struct loops {
    steps_fn *steps;
    rest_fn *rest;
    size_t step_bytes; /* a power of two */
};

/* A streamed destination is first brought to a cache line, so that its stores fill whole lines. */
VECTOR_FUNCTION void loops_run(void *const *destinations, int m, const void *const *sources, int k,
                               size_t bytes, unsigned hints, const struct loops *loops)
{
    bool stream = hints & COMBINE_STREAM_LAST;
    size_t head = stream ? min_size(-(uintptr_t)destinations[m - 1] % CACHE_LINE, bytes) : 0;
    size_t tail = bytes - ((bytes - head) & (loops->step_bytes - 1));
    float_mode callers = float_mode_enter();
    if (head)
        loops->rest(destinations, m, sources, k, 0, head);
    if (head < tail)
        loops->steps(destinations, m - stream, sources, k, head, tail, stream);
    if (tail < bytes)
        loops->rest(destinations, m, sources, k, tail, bytes);
    float_mode_leave(callers);
    if (stream && !(hints & COMBINE_UNFENCED))
        stream_fence();
}

#endif
