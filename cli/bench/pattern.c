#include "bench/pattern.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "reduce/reduce.h"

/* Buffers are written and read a tile at a time, since each copy may be a trip to a GPU. */
#define TILE_ELEMENTS ((size_t)64 * PATTERN_PERIOD)
static unsigned char tile[TILE_ELEMENTS * 8];

/* A float of either sign from 0.5 up to 2: sums round, but nothing is subnormal or NaN. */
static uint64_t float_from(uint64_t noise, covey_dtype dtype)
{
    static const int mantissa_bits[DTYPE_END] = {
        [COVEY_FLOAT16] = 10, [COVEY_BFLOAT16] = 7,    [COVEY_FLOAT32] = 23,
        [COVEY_FLOAT64] = 52, [COVEY_FLOAT8_E4M3] = 3, [COVEY_FLOAT8_E5M2] = 2};
    uint64_t sign = UINT64_C(1) << (8 * dtype_size(dtype) - 1);
    uint64_t two_octaves = UINT64_C(2) << mantissa_bits[dtype], two = sign >> 1;
    return (noise & sign) | (two - two_octaves + noise % two_octaves);
}

static uint64_t element_from(uint64_t noise, const struct pattern *pattern)
{
    if (dtype_table[pattern->dtype].type_class == TYPE_FLOAT)
        return float_from(noise, pattern->dtype);
    if (pattern->dtype == COVEY_BOOL)
        return noise & 1;
    return noise | (pattern->op == COVEY_PROD); /* even factors would soon give only zeros */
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

static void write_block(const struct pattern *pattern, int rank, int block, unsigned char *out)
{
    uint64_t start = ((uint64_t)rank * HOST_MAX_RANKS + (uint64_t)block) * PATTERN_PERIOD;
    size_t size = dtype_size(pattern->dtype);
    for (size_t i = 0; i < pattern_length(pattern); i++) {
        uint64_t element = element_from(noise_at(start + i), pattern);
        memcpy(out + i * size, &element, size);
    }
}

void pattern_of_block(struct pattern *pattern, int rank, int block)
{
    write_block(pattern, rank, block, pattern->bytes);
}

covey_status pattern_of_reduction(struct pattern *pattern, int ranks, int block)
{
    size_t bytes = pattern_length(pattern) * dtype_size(pattern->dtype);
    unsigned char *inputs = malloc(max_size((size_t)ranks * bytes, 1));
    if (!inputs)
        return error_no_memory();
    const void *sources[HOST_MAX_RANKS];
    uint8_t traits[HOST_MAX_RANKS];
    for (int rank = 0; rank < ranks; rank++) {
        sources[rank] = inputs + (size_t)rank * bytes;
        write_block(pattern, rank, block, inputs + (size_t)rank * bytes);
        traits[rank] = pattern->op == COVEY_PREMUL_SUM ? OPERAND_SCALED : 0;
    }
    struct combine combine = {
        .dtype = pattern->dtype,
        .op = pattern->op,
        .k = ranks,
        .m = 1,
        .sources = sources,
        .destinations = (void *[]){pattern->bytes},
        .source_traits = traits,
        .destination_traits = (uint8_t[]){0},
        .count = pattern_length(pattern),
        .scale = PATTERN_SCALE,
        .divisor = pattern->op == COVEY_AVG ? ranks : 1,
    };
    reduce_combine(reducer_get(VECTOR_SCALAR), &combine);
    free(inputs);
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

/* For at most one period. */
static size_t count_wrong(const struct pattern *pattern, const unsigned char *got, size_t count)
{
    size_t size = dtype_size(pattern->dtype), wrong = 0;
    if (memcmp(got, pattern->bytes, count * size) == 0)
        return 0;
    for (size_t i = 0; i < count; i++)
        wrong += memcmp(got + i * size, pattern->bytes + i * size, size) != 0;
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
