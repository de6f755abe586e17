/* The general combine, as passes of one unit over blocks that stay in the first-level cache: widen
 * and scale the sources, reduce them in the wide type, divide, narrow, write. A narrow wire adds
 * a rounding after the scaling, and one after the division. A block is read in
 * full before any of it is written, which is what allows a destination to start at a source.
 * Where the unit has a fused sum, only the edges are left for the blocks. */
#include <string.h>

#include "reduce/coding.h"
#include "reduce/cpu.h"
#include "reduce/unit.h"

/* At HOST_MAX_RANKS sources, 17 blocks are on the stack: a group, seven levels and two results. */
#define BLOCK_BYTES 1024
#define GROUP 8

struct block {
    alignas(CACHE_LINE) char bytes[BLOCK_BYTES];
};

/* A combine, and the elements of it that are in hand. */
struct pass {
    const struct reducer *unit;
    const struct combine *combine;
    covey_dtype wide;
    size_t first, count;
};

static unsigned traits_of_any(const uint8_t *traits, int count)
{
    unsigned any = 0;
    for (int i = 0; i < count; i++)
        any |= traits_of(traits, i);
    return any;
}

static covey_dtype operand_dtype(const struct pass *pass, const uint8_t *traits, int i)
{
    return traits_of(traits, i) & OPERAND_WIDE ? pass->wide : pass->combine->dtype;
}

static void source_scale(const struct pass *pass, struct block *to, const void *source)
{
    union scale scale = pass->combine->scale;
    if (pass->wide == COVEY_FLOAT32)
        pass->unit->multiply[COVEY_FLOAT32](to, source, pass->count, scale.float32);
    else if (pass->wide == COVEY_FLOAT64)
        pass->unit->multiply[COVEY_FLOAT64](to, source, pass->count, scale.float64);
    else
        scalar_multiply_integers(to, source, pass->count, dtype_size(pass->wide), scale);
}

/* ---- The narrow wire ---- */

_Static_assert(BLOCK_BYTES / sizeof(float) == CODING_MOST, "a block is coded at once");

static struct codes codes_of(const struct pass *pass, const void *operand)
{
    return codes_at(pass->combine->narrowing.wire, (void *)operand, pass->combine->count,
                    pass->first);
}

static struct dice dice_for(const struct pass *pass, uint32_t hop)
{
    struct dice dice = pass->combine->narrowing.dice;
    return (struct dice){dice.seed, dice.first + pass->first, hop == HOP_RESULT ? 0 : dice.rank,
                         hop};
}

static void block_round(const struct pass *pass, covey_dtype grid, uint32_t hop, struct block *to,
                        const void *from)
{
    alignas(CACHE_LINE) char room[2 * CODING_MOST];
    struct codes codes = codes_at(grid, room, CODING_MOST, 0);
    struct dice dice = dice_for(pass, hop);
    coding_encode(pass->unit, grid, codes, from, pass->count, &dice);
    coding_decode(pass->unit, grid, (float *)to, codes, pass->count);
}

/* Fills the coded destinations, and gives what the others are to get. */
static const void *result_narrow(const struct pass *pass, const void *result, struct block *spare)
{
    const struct combine *combine = pass->combine;
    const struct narrowing *narrowing = &combine->narrowing;
    struct dice dice = dice_for(pass, narrowing->hop);
    struct codes first = {0};
    bool has_others = false;
    if (traits_of(combine->destination_traits, 0) & OPERAND_SHRUNK) {
        pass->unit->multiply[COVEY_FLOAT32](spare, result, pass->count, 1.0 / narrowing->shrink);
        result = spare;
    }
    for (int i = 0; i < combine->m; i++) {
        if (!(traits_of(combine->destination_traits, i) & OPERAND_CODED))
            has_others = true;
        else if (first.codes)
            coding_copy(narrowing->wire, codes_of(pass, combine->destinations[i]), first,
                        pass->count);
        else
            coding_encode(pass->unit, narrowing->wire,
                          first = codes_of(pass, combine->destinations[i]), result, pass->count,
                          narrowing->result ? &dice : NULL);
    }
    if (!narrowing->result || !has_others)
        return result;
    if (first.codes)
        coding_decode(pass->unit, narrowing->wire, (float *)spare, first, pass->count);
    else
        block_round(pass, narrowing->result, narrowing->hop, spare, result);
    return spare;
}

/* ---- A block's way ---- */

/* Source i, wide, scaled and rounded: where it lies if it is so already, or else in `spare`. */
static const void *source_prepare(const struct pass *pass, int i, struct block *spare)
{
    const struct combine *combine = pass->combine;
    unsigned traits = traits_of(combine->source_traits, i);
    if (traits & OPERAND_CODED) {
        coding_decode(pass->unit, combine->narrowing.wire, (float *)spare,
                      codes_of(pass, combine->sources[i]), pass->count);
        if (traits & OPERAND_SHRUNK)
            pass->unit->multiply[COVEY_FLOAT32](spare, spare, pass->count,
                                                combine->narrowing.shrink);
        return spare;
    }
    covey_dtype dtype = operand_dtype(pass, combine->source_traits, i);
    const void *source = (const char *)combine->sources[i] + pass->first * dtype_size(dtype);
    if (dtype != pass->wide) {
        pass->unit->widen[dtype](spare, source, pass->count);
        source = spare;
    }
    if (traits & OPERAND_SCALED) {
        source_scale(pass, spare, source);
        source = spare;
    }
    if (traits & OPERAND_ROUNDED) {
        block_round(pass, combine->narrowing.wire, HOP_TERM, spare, source);
        source = spare;
    }
    return source;
}

static void wide_reduce(const struct pass *pass, void *result, const void *const *sources, int k)
{
    pass->unit->kernels[pass->wide][pass->combine->op](&result, 1, sources, k, pass->count, 0);
}

/* Not inlined, so that its blocks are on the stack once and not at every level of the tree. */
static __attribute__((noinline)) void group_reduce(const struct pass *pass, struct block *result,
                                                   int first, int k)
{
    struct block spares[GROUP];
    const void *sources[GROUP];
    for (int i = 0; i < k; i++)
        sources[i] = source_prepare(pass, first + i, &spares[i]);
    wide_reduce(pass, result, sources, k);
}

/* NOLINTNEXTLINE(misc-no-recursion): seven levels at most */
static __attribute__((noinline)) void tree_reduce(const struct pass *pass, struct block *result,
                                                  int first, int k)
{
    if (k <= GROUP) {
        group_reduce(pass, result, first, k);
        return;
    }
    struct block right;
    int left = tree_left(k);
    tree_reduce(pass, result, first, left);
    tree_reduce(pass, &right, first + left, k - left);
    wide_reduce(pass, result, (const void *[]){result, &right}, 2);
}

static void result_divide(const struct pass *pass, struct block *result, int divisor)
{
    if (dtype_table[pass->wide].type_class != TYPE_FLOAT)
        scalar_divide_integers(pass->wide, result, pass->count, divisor);
    else if (exact_reciprocal(divisor))
        pass->unit->multiply[pass->wide](result, result, pass->count, exact_reciprocal(divisor));
    else
        pass->unit->divide[pass->wide](result, result, pass->count, divisor);
}

static void result_write(const struct pass *pass, const void *result, int i)
{
    const struct combine *combine = pass->combine;
    covey_dtype dtype = operand_dtype(pass, combine->destination_traits, i);
    void *to = (char *)combine->destinations[i] + pass->first * dtype_size(dtype);
    bool stream = combine_streams(combine, i);
    struct block narrowed;
    if (dtype != pass->wide) {
        pass->unit->narrow[dtype](stream ? &narrowed : to, result, pass->count);
        if (!stream)
            return;
        result = &narrowed;
    }
    pass->unit->copy(&to, 1, result, pass->count * dtype_size(dtype),
                     stream ? COMBINE_STREAM_LAST | COMBINE_UNFENCED : 0);
}

static void block_combine(const struct pass *pass)
{
    const struct combine *combine = pass->combine;
    struct block sum;
    const void *result = &sum;
    if (combine->narrowing.wire && combine->k == 1 && combine->divisor <= 1)
        result = source_prepare(pass, 0, &sum);
    else
        tree_reduce(pass, &sum, 0, combine->k);
    if (combine->divisor > 1)
        result_divide(pass, &sum, combine->divisor);
    if (combine->narrowing.wire)
        result = result_narrow(pass, result, &sum);
    for (int i = 0; i < combine->m; i++)
        if (!(traits_of(combine->destination_traits, i) & OPERAND_CODED))
            result_write(pass, result, i);
}

/* The elements that bring the last destination to a cache line, so that streamed blocks fill whole
 * lines. */
static size_t stream_head(const struct pass *pass)
{
    const struct combine *combine = pass->combine;
    int last = combine->m - 1;
    size_t size = dtype_size(operand_dtype(pass, combine->destination_traits, last));
    return -(uintptr_t)combine->destinations[last] % CACHE_LINE / size;
}

static void blocks_combine(struct pass *pass, size_t end)
{
    for (; pass->first < end; pass->first += pass->count) {
        pass->count = min_size(BLOCK_BYTES / dtype_size(pass->wide), end - pass->first);
        block_combine(pass);
    }
}

static void general_combine(const struct reducer *unit, const struct combine *combine)
{
    struct pass pass = {.unit = unit, .combine = combine, .wide = dtype_wide(combine->dtype)};
    reduce_fn *const *kernels = unit->kernels[combine->dtype];
    fused_fn *fused_sum = unit->fused_sum[combine->dtype];
    bool narrows = combine->narrowing.wire; /* whose blocks must start where the operands do */
    if (combine->hints & COMBINE_STREAM_LAST && !narrows)
        blocks_combine(&pass, min_size(stream_head(&pass), combine->count));
    if (fused_sum && !narrows && kernels[combine->op] == kernels[COVEY_SUM])
        pass.first = fused_sum(combine, pass.first);
    blocks_combine(&pass, combine->count);
    if (combine->hints == COMBINE_STREAM_LAST)
        stream_fence();
}

static bool combine_is_plain(const struct combine *combine)
{
    unsigned traits = traits_of_any(combine->source_traits, combine->k) |
                      traits_of_any(combine->destination_traits, combine->m);
    return combine->divisor <= 1 && !combine->narrowing.wire && !(traits & OPERAND_SCALED) &&
           !(traits & OPERAND_WIDE && dtype_narrow(combine->dtype));
}

void reduce_combine(const struct reducer *reducer, const struct combine *combine)
{
    if (combine_is_plain(combine)) {
        reducer->kernels[combine->dtype][combine->op](combine->destinations, combine->m,
                                                      combine->sources, combine->k, combine->count,
                                                      combine->hints);
        return;
    }
    float_mode callers = float_mode_enter();
    general_combine(reducer, combine);
    float_mode_leave(callers);
}

union scale reduce_read_scale(covey_dtype dtype, const void *factor)
{
    union scale given = {0}, widened = {0};
    memcpy(&given, factor, dtype_size(dtype));
    if (!dtype_narrow(dtype))
        return given;
    float_mode callers = float_mode_enter();
    scalar_reducer.widen[dtype](&widened, &given, 1);
    float_mode_leave(callers);
    return widened;
}
