/* Holds vector units to the scalar unit's bits. It needs nothing but libc, so that it can be built
 * for another architecture or carried to another processor.
 *
 * Usage: vector_test [avx2 | avx512 | neon]. Exits with 77 if no unit could run. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "modes.h"
#include "reduce/reduce.h"
#include "support/dice.h"

#define TRIALS 240 /* for each type and op */
#define MAX_COUNT 5000
#define MAX_M 4
#define SOURCE_ARENAS 20 /* further sources repeat these */
#define ARENA_BYTES (64 * KIB)
#define MARGIN ((size_t)128)

static const struct reducer *scalar, *unit;
static char context[256];

static void require(bool condition, const char *what, size_t at)
{
    if (condition)
        return;
    printf("%s: FAILED: %s at %zu: %s\n", unit->name, what, at, context);
    exit(1);
}

static uint64_t random_bits(void)
{
    static uint64_t drawn;
    return dice_mix(1, drawn++);
}

static unsigned random_below(size_t limit)
{
    return (unsigned)(random_bits() % limit);
}

/* ---- Elements ---- */

static const struct {
    int fraction_bits;
    uint64_t one, last_number; /* every magnitude above the last number is a NaN */
} floats[DTYPE_END] = {
    [COVEY_FLOAT16] = {10, 0x3c00, 0x7c00},
    [COVEY_BFLOAT16] = {7, 0x3f80, 0x7f80},
    [COVEY_FLOAT32] = {23, 0x3f800000, 0x7f800000},
    [COVEY_FLOAT64] = {52, 0x3ff0000000000000, 0x7ff0000000000000},
    [COVEY_FLOAT8_E4M3] = {3, 0x38, 0x7e},
    [COVEY_FLOAT8_E5M2] = {2, 0x3c, 0x7c},
};

/* Random bits alone would make almost every long sum a NaN, and every long product 0. */
enum flavour { ANY_BITS, ORDINARY, TINY, EXTREME, FLAVOURS };

static uint64_t sign_bit(covey_dtype dtype)
{
    return (uint64_t)1 << (8 * dtype_size(dtype) - 1);
}

static uint64_t random_float(covey_dtype dtype, enum flavour flavour)
{
    uint64_t binade = (uint64_t)1 << floats[dtype].fraction_bits, last = floats[dtype].last_number;
    uint64_t extremes[] = {0, 0, 0, 1, binade, floats[dtype].one, last - 1, last, last + 1};
    uint64_t sign = random_bits() & sign_bit(dtype);
    if (flavour == EXTREME)
        return sign | extremes[random_below(LENGTH(extremes))];
    return sign |
           ((flavour == TINY ? 0 : floats[dtype].one - 2 * binade) + random_bits() % (4 * binade));
}

static uint64_t random_element(covey_dtype dtype, enum flavour flavour)
{
    if (flavour == ANY_BITS)
        return random_bits();
    if (floats[dtype].one)
        return random_float(dtype, flavour);
    if (flavour == EXTREME)
        return (random_bits() & sign_bit(dtype)) - random_below(2);
    return flavour == ORDINARY ? random_bits() | 1 : random_below(8) ? 0 : random_bits();
}

static void elements_fill(char *elements, covey_dtype dtype, size_t count, enum flavour flavour)
{
    for (size_t at = 0; at < count; at++) {
        uint64_t bits = random_element(dtype, flavour);
        memcpy(elements + at * dtype_size(dtype), &bits, dtype_size(dtype));
    }
}

/* The bits of an element, with every NaN made the same. */
static uint64_t element_bits(const char *elements, covey_dtype dtype, size_t at)
{
    uint64_t bits = 0;
    memcpy(&bits, elements + at * dtype_size(dtype), dtype_size(dtype));
    return floats[dtype].one && (bits & ~sign_bit(dtype)) > floats[dtype].last_number ? UINT64_MAX
                                                                                      : bits;
}

static void elements_require(const void *found, const void *expected, covey_dtype dtype,
                             size_t count)
{
    if (memcmp(found, expected, count * dtype_size(dtype)) == 0)
        return;
    for (size_t at = 0; at < count; at++)
        require(element_bits(found, dtype, at) == element_bits(expected, dtype, at),
                "a wrong element", at);
}

/* ---- Operands, each in an arena between pages that fault ---- */

struct operand {
    char *arena, *start;
    size_t bytes;
    char before[ARENA_BYTES]; /* the arena around the operand, as it was before the call */
};

static struct operand inputs[SOURCE_ARENAS], outputs[MAX_M];

static void operand_map(struct operand *operand)
{
    char *pages = mmap(NULL, 3 * ARENA_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + ARENA_BYTES, ARENA_BYTES, PROT_READ | PROT_WRITE)) {
        perror("cannot map an arena");
        exit(1);
    }
    operand->arena = pages + ARENA_BYTES;
    elements_fill(operand->arena, COVEY_UINT64, ARENA_BYTES / 8, ANY_BITS);
}

static char *margin_start(const struct operand *operand)
{
    return operand->start - min_size(MARGIN, (size_t)(operand->start - operand->arena));
}

static size_t margin_span(const struct operand *operand)
{
    size_t end = (size_t)(operand->start - operand->arena) + operand->bytes + MARGIN;
    return min_size(end, ARENA_BYTES) - (size_t)(margin_start(operand) - operand->arena);
}

/* Against either faulting page, or at any element of a cache line. */
static void *operand_place(struct operand *operand, covey_dtype dtype, size_t count,
                           enum flavour flavour)
{
    operand->bytes = count * dtype_size(dtype);
    size_t offsets[] = {0, ARENA_BYTES - operand->bytes,
                        MARGIN + random_below(CACHE_LINE) * dtype_size(dtype)};
    operand->start = operand->arena + offsets[random_below(LENGTH(offsets))];
    elements_fill(operand->start, dtype, count, flavour);
    memcpy(operand->before, margin_start(operand), margin_span(operand));
    return operand->start;
}

/* Nothing has changed in or around the operand but its first `written` bytes. */
static void operand_require_intact(struct operand *operand, size_t written)
{
    memcpy(operand->before + (operand->start - margin_start(operand)), operand->start, written);
    require(!memcmp(operand->before, margin_start(operand), margin_span(operand)), "a stray write",
            written);
}

/* ---- Random combines ---- */

struct trial {
    struct combine combine;
    const void *sources[HOST_MAX_RANKS];
    void *destinations[MAX_M];
    uint8_t source_traits[HOST_MAX_RANKS], destination_traits[MAX_M];
    struct operand *targets[MAX_M]; /* an input, for a destination in place */
};

static covey_dtype dtype_with(const struct combine *combine, uint8_t traits)
{
    return traits & OPERAND_WIDE ? dtype_wide(combine->dtype) : combine->dtype;
}

static int random_k(void)
{
    static const int large[] = {63, 64, 65, 127, 255, 513, 1023, HOST_MAX_RANKS};
    unsigned kind = random_below(32);
    return kind == 0 ? large[random_below(LENGTH(large))]
                     : 1 + (int)random_below(kind < 4    ? 40
                                             : kind < 18 ? 17
                                                         : 4);
}

static size_t random_count(int k)
{
    static const size_t limits[] = {3, 3, 20, 70, 70, 300, 700, MAX_COUNT};
    return random_below(min_size(limits[random_below(LENGTH(limits))],
                                 100 + (size_t)2 * MAX_COUNT / (size_t)(k * k)));
}

static void trial_place_sources(struct trial *trial, unsigned allowed_traits)
{
    const struct combine *combine = &trial->combine;
    enum flavour flavour = random_below(FLAVOURS);
    for (int i = 0; i < combine->k; i++) {
        int twin = (int)random_below(SOURCE_ARENAS);
        trial->source_traits[i] =
            i < SOURCE_ARENAS ? random_bits() & allowed_traits : trial->source_traits[twin];
        covey_dtype dtype = dtype_with(combine, trial->source_traits[i]);
        trial->sources[i] = i < SOURCE_ARENAS
                                ? operand_place(&inputs[i], dtype, combine->count, flavour)
                                : trial->sources[twin];
    }
}

static void trial_place_destinations(struct trial *trial, unsigned allowed_traits)
{
    const struct combine *combine = &trial->combine;
    for (int d = 0; d < combine->m; d++) {
        trial->destination_traits[d] = random_bits() & allowed_traits;
        trial->targets[d] = &outputs[d];
        trial->destinations[d] =
            operand_place(&outputs[d], dtype_with(combine, trial->destination_traits[d]),
                          combine->count, ANY_BITS);
    }
    if (random_below(2)) {
        unsigned d = random_below((size_t)combine->m),
                 i = random_below(min_size((size_t)combine->k, SOURCE_ARENAS));
        trial->destination_traits[d] &= trial->source_traits[i];
        trial->targets[d] = &inputs[i];
        trial->destinations[d] = inputs[i].start;
    }
}

static union scale random_scale(covey_dtype dtype)
{
    float factor = (float)random_below(4000) / 1000 - 2;
    union scale scale = {.float64 = factor}; /* whose bits will do for an integer too */
    if (dtype != COVEY_FLOAT64)
        scale.float32 = factor;
    return scale;
}

static void trial_draw(struct trial *trial, covey_dtype dtype, covey_op op)
{
    bool general = random_below(3) == 0, averages = op == COVEY_AVG && general;
    unsigned wide = general ? OPERAND_WIDE : 0;
    int k = random_k();
    trial->combine = (struct combine){.dtype = dtype,
                                      .op = op,
                                      .k = k,
                                      .m = 1 + (int)random_below(MAX_M),
                                      .sources = trial->sources,
                                      .destinations = trial->destinations,
                                      .source_traits = trial->source_traits,
                                      .destination_traits = trial->destination_traits,
                                      .count = random_count(k),
                                      .scale = random_scale(dtype),
                                      .divisor = averages ? 1 + (int)random_below(8) : 0,
                                      .hints = random_below(3) ? 0 : COMBINE_STREAM_LAST};
    trial_place_sources(trial, wide | (op == COVEY_PREMUL_SUM && general ? OPERAND_SCALED : 0));
    trial_place_destinations(trial, wide);
}

static void trial_check(struct trial *trial, void *const *expected)
{
    const struct combine *combine = &trial->combine;
    for (int d = 0; d < combine->m; d++) {
        covey_dtype dtype = dtype_with(combine, trial->destination_traits[d]);
        elements_require(trial->destinations[d], expected[d], dtype, combine->count);
        operand_require_intact(trial->targets[d], combine->count * dtype_size(dtype));
    }
    for (int i = 0; i < combine->k && i < SOURCE_ARENAS; i++)
        operand_require_intact(&inputs[i], 0);
}

static void trial_run(struct trial *trial)
{
    static uint64_t results[MAX_M][MAX_COUNT];
    void *expected[MAX_M] = {results[0], results[1], results[2], results[3]};
    struct combine reference = trial->combine;
    reference.destinations = expected;
    reference.hints = 0;
    reduce_combine(scalar, &reference);

    float_mode mode = caller_modes[random_below(2) ? 0 : random_below(LENGTH(caller_modes))];
    snprintf(context, sizeof(context),
             "%s %s, k %d, m %d, count %zu, divisor %d, hints %u, mode %#x",
             dtype_table[reference.dtype].name, op_table[reference.op].name, reference.k,
             reference.m, reference.count, reference.divisor, trial->combine.hints, (unsigned)mode);
    float_mode_set(mode);
    reduce_combine(unit, &trial->combine);
    require(mode_reset(mode), "a changed floating-point mode", 0);
    trial_check(trial, expected);
}

static void test_combines(covey_dtype dtype, covey_op op)
{
    static struct trial trial;
    snprintf(context, sizeof(context), "%s %s", dtype_table[dtype].name, op_table[op].name);
    require(!unit->kernels[dtype][op] == !op_applies(op, dtype), "a wrong entry in the table", 0);
    if (!op_applies(op, dtype))
        return;
    require(unit->kernels[dtype][op] != scalar->kernels[dtype][op], "a scalar kernel", 0);
    for (int i = 0; i < TRIALS; i++) {
        trial_draw(&trial, dtype, op);
        trial_run(&trial);
    }
}

/* ---- Copies and conversions ---- */

static void test_copy(size_t bytes, int m, unsigned hints)
{
    snprintf(context, sizeof(context), "copy of %zu bytes, m %d, hints %u", bytes, m, hints);
    void *destinations[MAX_M], *source = operand_place(&inputs[0], COVEY_UINT8, bytes, ANY_BITS);
    for (int d = 0; d < m; d++)
        destinations[d] = operand_place(&outputs[d], COVEY_UINT8, bytes, ANY_BITS);
    if (random_below(4) == 0)
        destinations[random_below((size_t)m)] = source;
    unit->copy(destinations, m, source, bytes, hints);
    operand_require_intact(&inputs[0], 0);
    for (int d = 0; d < m; d++) {
        elements_require(destinations[d], source, COVEY_UINT8, bytes);
        operand_require_intact(&outputs[d], bytes);
    }
}

static void test_copies(void)
{
    for (size_t bytes = 0; bytes < MAX_COUNT; bytes += bytes < 600 ? 1 : 37)
        for (int m = 1; m <= 3; m++) {
            test_copy(bytes, m, 0);
            test_copy(bytes, m, COMBINE_STREAM_LAST);
        }
}

#define PATTERNS (1 << 16)
static uint32_t patterns[PATTERNS], found[PATTERNS], wanted[PATTERNS];

/* Every code; and every high half of a float32, over low halves on and beside each tie. */
static void test_conversions(covey_dtype dtype)
{
    static const uint16_t lows[] = {0,      1,      0xfff,  0x1000, 0x1001, 0x2000, 0x3000,
                                    0x4000, 0x7fff, 0x8000, 0x8001, 0xf000, 0xffff};
    snprintf(context, sizeof(context), "converting %s", dtype_table[dtype].name);
    for (uint32_t i = 0; i < PATTERNS; i++)
        patterns[i] = 2 * i | (2 * i + 1) << 16;
    unit->widen[dtype](found, patterns, PATTERNS);
    scalar->widen[dtype](wanted, patterns, PATTERNS);
    elements_require(found, wanted, COVEY_FLOAT32, PATTERNS);
    for (size_t low = 0; low < LENGTH(lows); low++) {
        for (uint32_t i = 0; i < PATTERNS; i++)
            patterns[i] = i << 16 | lows[low];
        unit->narrow[dtype](found, patterns, PATTERNS);
        scalar->narrow[dtype](wanted, patterns, PATTERNS);
        elements_require(found, wanted, dtype, PATTERNS);
    }
}

static void test_all_pairs_of_bytes(covey_dtype dtype, covey_op op)
{
    static uint8_t a[PATTERNS], b[PATTERNS];
    snprintf(context, sizeof(context), "all pairs of %s, %s", dtype_table[dtype].name,
             op_table[op].name);
    for (unsigned i = 0; i < PATTERNS; i++) {
        a[i] = (uint8_t)i;
        b[i] = (uint8_t)(i >> 8);
    }
    unit->kernels[dtype][op]((void *[]){found}, 1, (const void *[]){a, b}, 2, PATTERNS, 0);
    scalar->kernels[dtype][op]((void *[]){wanted}, 1, (const void *[]){a, b}, 2, PATTERNS, 0);
    elements_require(found, wanted, dtype, PATTERNS);
}

/* ---- The narrow wire ---- */

/* Its input is a term, its other source a slot, and its destinations a slot and an output. */
static void test_narrowing(covey_dtype dtype, covey_dtype wire)
{
    size_t count = random_count(2), coded = weighed_bytes(count, wire_weight(wire));
    enum flavour flavour = random_below(FLAVOURS);
    const void *sources[] = {operand_place(&inputs[0], dtype, count, flavour),
                             operand_place(&inputs[1], wire, coded / dtype_size(wire), ANY_BITS)};
    void *destinations[] = {operand_place(&outputs[0], wire, coded / dtype_size(wire), ANY_BITS),
                            operand_place(&outputs[1], dtype, count, ANY_BITS)};
    struct dice dice = {random_bits(), (random_bits() | 0xfffffff00) & ~(uint64_t)0 >> 1,
                        (uint32_t)random_bits(), HOP_TERM};
    struct combine combine = {.dtype = dtype,
                              .k = 1,
                              .m = 1,
                              .sources = sources,
                              .destinations = (void *[]){inputs[1].start},
                              .destination_traits = (uint8_t[]){OPERAND_CODED, 0},
                              .count = count,
                              .scale = random_scale(dtype),
                              .narrowing = {wire, wire, dice, .hop = HOP_SUM}};
    reduce_combine(scalar, &combine);
    combine.k = 1 + (int)random_below(2);
    combine.m = 2;
    combine.source_traits =
        (uint8_t[]){random_bits() & (OPERAND_ROUNDED | OPERAND_SCALED), OPERAND_CODED};
    combine.divisor = (int)random_below(4);
    combine.narrowing.hop = HOP_RESULT;
    combine.destinations = (void *[]){wanted, found};
    reduce_combine(scalar, &combine);

    float_mode mode = caller_modes[random_below(LENGTH(caller_modes))];
    snprintf(context, sizeof(context), "%s as %s, k %d, count %zu, mode %#x",
             dtype_table[dtype].name, dtype_table[wire].name, combine.k, count, (unsigned)mode);
    combine.destinations = destinations;
    combine.hints = random_below(2) ? 0 : COMBINE_STREAM_LAST;
    float_mode_set(mode);
    reduce_combine(unit, &combine);
    require(mode_reset(mode), "a changed floating-point mode", 0);
    elements_require(destinations[0], wanted, wire, count);
    elements_require((char *)destinations[0] + count * dtype_size(wire),
                     (char *)wanted + count * dtype_size(wire), COVEY_UINT8,
                     coded - count * dtype_size(wire));
    elements_require(destinations[1], found, dtype, count);
    for (int d = 0; d < 2; d++)
        operand_require_intact(&outputs[d], outputs[d].bytes);
}

static void test_wire(covey_dtype wire)
{
    require(unit->noise != scalar->noise && unit->encode[wire] != scalar->encode[wire],
            "a scalar pass", 0);
    for (int i = 0; i < 4 * TRIALS; i++)
        test_narrowing(wire_has_blocks(wire) && i % 2 ? COVEY_BFLOAT16 : COVEY_FLOAT32, wire);
}

static void test_unit(void)
{
    require(unit->fused_sum[COVEY_FLOAT32] && unit->fused_sum[COVEY_FLOAT16] &&
                unit->fused_sum[COVEY_BFLOAT16],
            "a missing fused sum", 0);
    test_copies();
    for (covey_dtype dtype = COVEY_INT8; dtype < DTYPE_END; dtype++) {
        if (dtype_narrow(dtype)) {
            test_conversions(dtype);
            test_wire(dtype);
        }
        for (covey_op op = COVEY_SUM; op < OP_END; op++) {
            test_combines(dtype, op);
            if (dtype_size(dtype) == 1 && op_applies(op, dtype))
                test_all_pairs_of_bytes(dtype, op);
        }
    }
}

int main(int argc, char **argv)
{
    static const char *const names[VECTOR_END] = {
        [VECTOR_AVX2] = "avx2", [VECTOR_AVX512] = "avx512", [VECTOR_NEON] = "neon"};
    for (int i = 0; i < SOURCE_ARENAS + MAX_M; i++)
        operand_map(i < MAX_M ? &outputs[i] : &inputs[i - MAX_M]);
    scalar = reducer_get(VECTOR_SCALAR);
    int status = 77;
    for (enum vector_unit which = VECTOR_AVX2; which < VECTOR_END; which++) {
        if (argc > 1 && strcmp(argv[1], names[which]) != 0)
            continue;
        unit = reducer_get(which);
        if (unit) {
            test_unit();
            status = 0;
        }
        printf("%s: %s\n", unit ? unit->name : names[which],
               unit ? "passed" : "skipped: this processor lacks it");
    }
    return status;
}
