#include "bench/pattern.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "reduce/reduce.h"

/* Buffers are written and read a tile at a time, since each copy may be a trip to a GPU. */
#define TILE_ELEMENTS ((size_t)64 * PATTERN_PERIOD)
static unsigned char tile[TILE_ELEMENTS * 8];

static const int mantissa_bits[DTYPE_END] = {
    [COVEY_FLOAT16] = 10, [COVEY_BFLOAT16] = 7,    [COVEY_FLOAT32] = 23,
    [COVEY_FLOAT64] = 52, [COVEY_FLOAT8_E4M3] = 3, [COVEY_FLOAT8_E5M2] = 2};

/* A float of either sign from 0.5 up to 2: nothing is subnormal or NaN, but sums round. For an
 * exact pattern it has three significant bits, like the narrowest wire, or as a factor is 1 or -1.
 */
static uint64_t float_from(uint64_t noise, const struct pattern *pattern)
{
    covey_dtype dtype = pattern->dtype;
    uint64_t sign = UINT64_C(1) << (8 * dtype_size(dtype) - 1);
    uint64_t two_octaves = UINT64_C(2) << mantissa_bits[dtype], two = sign >> 1;
    uint64_t step = noise % two_octaves;
    if (pattern->exact)
        step = pattern->op == COVEY_PROD ? two_octaves / 2 : step & ~(two_octaves / 8 - 1);
    return (noise & sign) | (two - two_octaves + step);
}

static uint64_t element_from(uint64_t noise, const struct pattern *pattern)
{
    if (dtype_table[pattern->dtype].type_class == TYPE_FLOAT)
        return float_from(noise, pattern);
    if (pattern->dtype == COVEY_BOOL)
        return noise & 1;
    return noise | (pattern->op == COVEY_PROD); /* even factors would soon give only zeros */
}

const union scale *pattern_scale(covey_dtype dtype)
{
    static const union scale float32 = {.float32 = 0.5F}, float64 = {.float64 = 0.5};
    static const union scale integer = {.uint64 = 3}; /* little-endian, so in every width */
    if (dtype_table[dtype].type_class != TYPE_FLOAT)
        return &integer;
    return dtype == COVEY_FLOAT64 ? &float64 : &float32;
}

static size_t pattern_length(const struct pattern *pattern)
{
    return min_size(pattern->count, PATTERN_PERIOD);
}

static uint64_t noise_at(uint64_t position)
{
    for (int round = 0; round < 3; round++)
        position = (position ^ position >> 31) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    return position ^ position >> 32;
}

static bool is_blank(const struct pattern *pattern, int rank, int block, size_t i)
{
    uint64_t place = (uint64_t)block * PATTERN_PERIOD + i;
    return pattern->sharers && noise_at(~place) % (uint64_t)pattern->sharers != (uint64_t)rank;
}

static void write_block(const struct pattern *pattern, int rank, int block, unsigned char *out)
{
    uint64_t start = ((uint64_t)rank * MAX_RANKS + (uint64_t)block) * PATTERN_PERIOD;
    size_t size = dtype_size(pattern->dtype);
    for (size_t i = 0; i < pattern_length(pattern); i++) {
        uint64_t element =
            is_blank(pattern, rank, block, i) ? 0 : element_from(noise_at(start + i), pattern);
        memcpy(out + i * size, &element, size);
    }
}

void pattern_of_block(struct pattern *pattern, int rank, int block)
{
    write_block(pattern, rank, block, pattern->bytes);
}

/* `combine` lacks only its operands: `k` blocks that lie `stride` bytes apart, and one result. */
static void combine_blocks(struct combine combine, const unsigned char *blocks, size_t stride,
                           uint8_t trait, void *result, uint8_t result_trait)
{
    const void *sources[HOST_MAX_RANKS];
    uint8_t traits[HOST_MAX_RANKS];
    for (int i = 0; i < combine.k; i++) {
        sources[i] = blocks + (size_t)i * stride;
        traits[i] = trait;
    }
    combine.sources = sources;
    combine.source_traits = traits;
    combine.destinations = &result;
    combine.destination_traits = &result_trait;
    reduce_combine(reducer_get(VECTOR_SCALAR), &combine);
}

/* A combine takes HOST_MAX_RANKS sources, and so many ranks are a subtree of the canonical tree. */
covey_status pattern_of_reduction(struct pattern *pattern, int ranks, int block)
{
    size_t stride = pattern_length(pattern) * dtype_size(dtype_wide(pattern->dtype));
    size_t subtrees = divide_up((size_t)ranks, HOST_MAX_RANKS);
    unsigned char *sums =
        malloc(max_size((subtrees + min_size((size_t)ranks, HOST_MAX_RANKS)) * stride, 1));
    if (!sums)
        return error_no_memory();
    unsigned char *inputs = sums + subtrees * stride;
    uint8_t wide = dtype_narrow(pattern->dtype) ? OPERAND_WIDE : 0;
    struct combine combine = {.dtype = pattern->dtype,
                              .op = pattern->op,
                              .m = 1,
                              .count = pattern_length(pattern),
                              .scale = *pattern_scale(pattern->dtype),
                              .divisor = 1};
    for (int first = 0; first < ranks; first += HOST_MAX_RANKS) {
        for (combine.k = 0; combine.k < HOST_MAX_RANKS && first + combine.k < ranks; combine.k++)
            write_block(pattern, first + combine.k, block, inputs + (size_t)combine.k * stride);
        combine_blocks(combine, inputs, stride,
                       pattern->op == COVEY_PREMUL_SUM ? OPERAND_SCALED : 0,
                       sums + (size_t)first / HOST_MAX_RANKS * stride, wide);
    }
    combine.k = (int)subtrees;
    combine.divisor = pattern->op == COVEY_AVG ? ranks : 1;
    combine_blocks(combine, sums, stride, wide, pattern->bytes, 0);
    free(sums);
    return COVEY_OK;
}

void pattern_of_garbage(struct pattern *pattern)
{
    memset(pattern->bytes, 0xa5, sizeof pattern->bytes);
}

covey_status pattern_fill(const struct pattern *pattern, const struct memory *memory, char *buffer)
{
    size_t size = dtype_size(pattern->dtype), count = pattern->count;
    for (size_t at = 0; at < min_size(count, TILE_ELEMENTS); at += PATTERN_PERIOD)
        memcpy(tile + at * size, pattern->bytes, PATTERN_PERIOD * size);
    for (size_t at = 0; at < count; at += TILE_ELEMENTS)
        TRY(memory->copy(buffer + at * size, tile, min_size(count - at, TILE_ELEMENTS) * size));
    return COVEY_OK;
}

/* In units of an element's last place. A quotient is rounded to one of the wire's two nearest
 * values, and between hosts perhaps once more. */
static uint64_t tolerance_of(const struct pattern *pattern)
{
    if (!pattern->wire || pattern->op != COVEY_AVG)
        return 0;
    return UINT64_C(2) << (mantissa_bits[pattern->dtype] - mantissa_bits[pattern->wire]);
}

/* For at most one period. */
static size_t count_wrong(const struct pattern *pattern, const unsigned char *got, size_t count)
{
    size_t size = dtype_size(pattern->dtype), wrong = 0;
    if (memcmp(got, pattern->bytes, count * size) == 0)
        return 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t is = 0, should = 0;
        memcpy(&is, got + i * size, size);
        memcpy(&should, pattern->bytes + i * size, size);
        wrong += (is > should ? is - should : should - is) > tolerance_of(pattern);
    }
    return wrong;
}

covey_status pattern_check(const struct pattern *pattern, const struct memory *memory,
                           const char *buffer, uint64_t *wrong)
{
    size_t size = dtype_size(pattern->dtype), count = pattern->count;
    for (size_t at = 0; at < count; at += TILE_ELEMENTS) {
        size_t part = min_size(count - at, TILE_ELEMENTS);
        TRY(memory->copy(tile, buffer + at * size, part * size));
        for (size_t i = 0; i < part; i += PATTERN_PERIOD)
            *wrong += count_wrong(pattern, tile + i * size, min_size(part - i, PATTERN_PERIOD));
    }
    return COVEY_OK;
}
