/* The scalar unit and the general combine, against expectations that share no code with them.
 * reduce/vector_test.c holds the other units to the scalar one. */
#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "reduce/modes.h"
#include "reduce/reduce.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* One element from each of k sources, which lie side by side in `elements`. */
static uint64_t combine_elements(struct combine combine, const void *elements)
{
    const void *sources[HOST_MAX_RANKS];
    for (int i = 0; i < combine.k; i++)
        sources[i] = (const char *)elements + (size_t)i * dtype_size(combine.dtype);
    _Alignas(8) char result[8] = {0};
    combine.sources = sources;
    combine.destinations = (void *[]){result};
    combine.m = 1;
    combine.count = 1;
    reduce_combine(reducer_get(VECTOR_SCALAR), &combine);
    uint64_t bits;
    memcpy(&bits, result, sizeof(bits));
    return bits;
}

/* The bits of the result. The arguments after `element` are the sources. */
#define AVERAGED(by, type, operator, element, ...)                              \
    combine_elements((struct combine){.dtype = COVEY_##type,                    \
                                      .op = COVEY_##operator,                   \
                                      .divisor =(by),                           \
                                      .k = LENGTH(((element[]){__VA_ARGS__}))}, \
                     (element[]){__VA_ARGS__})
#define REDUCED(...) AVERAGED(0, __VA_ARGS__)

union bits {
    uint64_t bits;
    float f;
    double d;
};
#define FLOAT_BITS(number) ((uint32_t)(union bits){.f = (number)}.bits)
#define DOUBLE_BITS(number) ((union bits){.d = (number)}.bits)
#define AS_FLOAT(result) ((union bits){.bits = (result)}.f)
#define AS_DOUBLE(result) ((union bits){.bits = (result)}.d)

/* ---- Narrow floats ---- */

static const struct format {
    covey_dtype dtype;
    int exponent_bits, fraction_bits;
    double largest;
    bool has_infinity, saturates;
} formats[] = {
    {COVEY_FLOAT16, 5, 10, 65504, true, false},
    {COVEY_BFLOAT16, 8, 7, 0x1.fep127, true, false},
    {COVEY_FLOAT8_E4M3, 4, 3, 448, false, true},
    {COVEY_FLOAT8_E5M2, 5, 2, 57344, true, true},
};

static unsigned sign_of(const struct format *format)
{
    return 1u << (format->exponent_bits + format->fraction_bits);
}

/* What a code without its sign would mean if none were set aside for infinity and NaN. */
static double face_value(const struct format *format, unsigned code)
{
    int exponent = (int)(code >> format->fraction_bits),
        bias = (1 << (format->exponent_bits - 1)) - 1;
    double fraction = ldexp(code % (1u << format->fraction_bits), -format->fraction_bits);
    return exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);
}

static unsigned largest_code(const struct format *format)
{
    unsigned code = sign_of(format) - 1;
    while (face_value(format, code) != format->largest)
        code--;
    return code;
}

static float widened(const struct format *format, unsigned code)
{
    uint16_t stored = (uint16_t)code;
    float number;
    reducer_get(VECTOR_SCALAR)->widen[format->dtype](&number, &stored, 1);
    return number;
}

static unsigned narrowed(const struct format *format, float number)
{
    uint16_t stored = 0;
    reducer_get(VECTOR_SCALAR)->narrow[format->dtype](&stored, &number, 1);
    return stored;
}

static void assert_widens(const struct format *format, unsigned code, float number)
{
    assert_int_equal(FLOAT_BITS(widened(format, code)), FLOAT_BITS(number));
    assert_int_equal(FLOAT_BITS(widened(format, code | sign_of(format))), FLOAT_BITS(-number));
}

static void assert_narrows(const struct format *format, float number, unsigned code)
{
    assert_int_equal(narrowed(format, number), code);
    assert_int_equal(narrowed(format, -number), code | sign_of(format));
}

TEST(every_code_widens_exactly)
{
    for (const struct format *format = formats; format < formats + LENGTH(formats); format++) {
        unsigned code = 0;
        for (; face_value(format, code) <= format->largest; code++)
            assert_widens(format, code, (float)face_value(format, code));
        if (format->has_infinity)
            assert_widens(format, code++, INFINITY);
        assert_true(code < sign_of(format));
        for (; code < sign_of(format); code++)
            assert_true(isnan(widened(format, code)) &&
                        isnan(widened(format, code | sign_of(format))));
    }
}

TEST(every_gap_rounds_to_nearest_even)
{
    for (const struct format *format = formats; format < formats + LENGTH(formats); format++) {
        for (unsigned code = 0, last = largest_code(format); code <= last; code++) {
            float tie = (float)((face_value(format, code) + face_value(format, code + 1)) / 2);
            unsigned next = code == last && format->saturates ? code : code + 1;
            assert_narrows(format, (float)face_value(format, code), code);
            assert_narrows(format, nextafterf(tie, 0), code);
            assert_narrows(format, tie, code % 2 ? next : code);
            assert_narrows(format, nextafterf(tie, INFINITY), next);
        }
    }
}

TEST(extremes_saturate_or_stay_special)
{
    static const uint32_t nans[] = {0x7f800001, 0x7fc00000, 0x7fffffff, 0xff800001, 0xffffffff};
    for (const struct format *format = formats; format < formats + LENGTH(formats); format++) {
        assert_narrows(format, FLT_TRUE_MIN, 0);
        assert_narrows(format, FLT_MAX, largest_code(format) + !format->saturates);
        assert_narrows(format, INFINITY, largest_code(format) + format->has_infinity);
        for (size_t i = 0; i < LENGTH(nans); i++)
            assert_true(isnan(widened(format, narrowed(format, AS_FLOAT(nans[i])))));
    }
}

TEST(narrow_floats_are_rounded_once)
{
    /* 2048 + 1 + 1, 256 + 1 + 1, 448 + 448 - 448 and 8 + 1 + 1. */
    assert_int_equal(REDUCED(FLOAT16, SUM, uint16_t, 0x6800, 0x3c00, 0x3c00), 0x6801);
    assert_int_equal(REDUCED(BFLOAT16, SUM, uint16_t, 0x4380, 0x3f80, 0x3f80), 0x4381);
    assert_int_equal(REDUCED(FLOAT8_E4M3, SUM, uint8_t, 0x7e, 0x7e, 0xfe), 0x7e);
    assert_int_equal(REDUCED(FLOAT8_E5M2, SUM, uint8_t, 0x48, 0x3c, 0x3c), 0x49);
    /* The sum is beyond float16, but the average is not. */
    assert_int_equal(AVERAGED(2, FLOAT16, AVG, uint16_t, 0x7bff, 0x7bff), 0x7bff);
}

/* ---- Operators ---- */

TEST(min_and_max_order_zeros_and_keep_nan)
{
    assert_int_equal(REDUCED(FLOAT32, MIN, float, 0.0f, -0.0f), FLOAT_BITS(-0.0f));
    assert_int_equal(REDUCED(FLOAT32, MIN, float, -0.0f, 0.0f), FLOAT_BITS(-0.0f));
    assert_int_equal(REDUCED(FLOAT64, MAX, double, 0.0, -0.0), 0);
    assert_int_equal(REDUCED(FLOAT64, MAX, double, -0.0, 0.0), 0);
    assert_int_equal(REDUCED(FLOAT32, MIN, float, 2, -3, 1), FLOAT_BITS(-3));
    assert_int_equal(REDUCED(FLOAT64, MAX, double, -2, -3, -1), DOUBLE_BITS(-1));
    assert_true(isnan(AS_FLOAT(REDUCED(FLOAT32, MIN, float, NAN, -INFINITY))));
    assert_true(isnan(AS_FLOAT(REDUCED(FLOAT32, MAX, float, INFINITY, NAN))));
    assert_true(isnan(AS_DOUBLE(REDUCED(FLOAT64, MIN, double, 1, NAN))));
    assert_true(isnan(AS_DOUBLE(REDUCED(FLOAT64, MAX, double, NAN, 1))));
}

TEST(floats_follow_ieee)
{
    assert_int_equal(REDUCED(FLOAT32, SUM, float, -0.0f), FLOAT_BITS(-0.0f));
    assert_int_equal(REDUCED(FLOAT32, SUM, float, -0.0f, -0.0f, -0.0f), FLOAT_BITS(-0.0f));
    assert_true(isnan(AS_FLOAT(REDUCED(FLOAT32, SUM, float, INFINITY, -INFINITY))));
    assert_int_equal(REDUCED(FLOAT64, PROD, double, 1.5, -4, 0.25), DOUBLE_BITS(-1.5));
    /* Five times a third is one step above five thirds in float32, and one below in float64. */
    assert_int_equal(AVERAGED(3, FLOAT32, AVG, float, 1, 2, 2), 0x3fd55555);
    assert_int_equal(AVERAGED(3, FLOAT64, AVG, double, 1, 2, 2), 0x3ffaaaaaaaaaaaab);
}

TEST(integers_wrap_and_compare_by_their_sign)
{
    assert_int_equal(REDUCED(INT8, SUM, int8_t, 127, 1), 0x80);
    assert_int_equal(REDUCED(UINT16, PROD, uint16_t, 65535, 65535), 1);
    assert_int_equal(REDUCED(INT32, PROD, int32_t, INT32_MIN, -1), 0x80000000);
    assert_int_equal(REDUCED(INT64, SUM, int64_t, INT64_MAX, 2), 0x8000000000000001);
    assert_int_equal(REDUCED(INT8, MIN, int8_t, 1, -1), 0xff);
    assert_int_equal(REDUCED(UINT8, MIN, uint8_t, 1, 0xff), 1);
    assert_int_equal(REDUCED(INT64, MAX, int64_t, 1, -1), 1);
    assert_int_equal(REDUCED(UINT64, MAX, uint64_t, 1, UINT64_MAX), UINT64_MAX);
    assert_int_equal(REDUCED(INT16, AND, int16_t, 0x0ff0, 0x3c3c), 0x0c30);
    assert_int_equal(REDUCED(UINT32, OR, uint32_t, 0x0ff0, 0x3c3c), 0x3ffc);
    assert_int_equal(REDUCED(INT64, XOR, int64_t, 0x0ff0, 0x3c3c), 0x33cc);
}

TEST(integer_averages_truncate_the_wrapped_sum)
{
    assert_int_equal(AVERAGED(2, INT32, AVG, int32_t, -3, -4), (uint32_t)-3);
    assert_int_equal(AVERAGED(2, INT8, AVG, int8_t, 100, 101), (uint8_t)-27);
    assert_int_equal(AVERAGED(2, UINT8, AVG, uint8_t, 100, 101), 100);
    assert_int_equal(AVERAGED(258, INT8, AVG, int8_t, -128), 0);
    assert_int_equal(AVERAGED(2, UINT64, AVG, uint64_t, UINT64_MAX, 0), INT64_MAX);
}

TEST(bool_reads_nonzero_as_true)
{
    assert_int_equal(REDUCED(BOOL, SUM, uint8_t, 200), 1);
    assert_int_equal(REDUCED(BOOL, SUM, uint8_t, 128, 128, 0), 1);
    assert_int_equal(REDUCED(BOOL, MAX, uint8_t, 0, 7), 1);
    assert_int_equal(REDUCED(BOOL, OR, uint8_t, 0, 0), 0);
    assert_int_equal(REDUCED(BOOL, AND, uint8_t, 1, 2), 1);
    assert_int_equal(REDUCED(BOOL, PROD, uint8_t, 16, 16), 1);
    assert_int_equal(REDUCED(BOOL, MIN, uint8_t, 5, 0), 0);
    assert_int_equal(REDUCED(BOOL, XOR, uint8_t, 1, 2), 0);
    assert_int_equal(REDUCED(BOOL, XOR, uint8_t, 1, 2, 4), 1);
}

/* ---- The tree, and the general combine ---- */

static float scattered(unsigned i)
{
    uint32_t hash = i * 0x9e3779b1u;
    return ldexpf((float)(int32_t)((hash ^ hash >> 15) * 0x85ebca6bu), -31 - (int)(hash >> 29));
}

/* Level by level: neighbours are paired, and an odd one moves up. */
static float canonical_sum(float *level, int k)
{
    for (; k > 1; k = (k + 1) / 2)
        for (int i = 0; i < k; i += 2)
            level[i / 2] = i + 1 < k ? level[i] + level[i + 1] : level[i];
    return level[0];
}

TEST(sums_follow_the_canonical_tree)
{
    static float terms[HOST_MAX_RANKS];
    unsigned drawn = 0;
    for (int k = 1; k <= HOST_MAX_RANKS; k += k < 70 ? 1 : 159) {
        for (int round = 0; round < 50; round++) {
            for (int i = 0; i < k; i++)
                terms[i] = scattered(drawn++);
            uint64_t sum = combine_elements(
                (struct combine){.dtype = COVEY_FLOAT32, .op = COVEY_SUM, .k = k}, terms);
            uint64_t average = combine_elements(
                (struct combine){.dtype = COVEY_FLOAT32, .op = COVEY_AVG, .k = k, .divisor = k},
                terms);
            float expected = canonical_sum(terms, k);
            assert_int_equal(sum, FLOAT_BITS(expected));
            assert_int_equal(average, FLOAT_BITS(expected / (float)k));
        }
    }
}

/* Several blocks, with the narrow result written over the wide source that it comes from. */
TEST(wide_and_narrow_operands_mix)
{
    enum { COUNT = 1000 };
    static uint16_t halves[COUNT];
    static float partial[COUNT], wide[COUNT], expected[COUNT];
    const struct format *format = &formats[1];
    for (unsigned i = 0; i < COUNT; i++) {
        halves[i] = (uint16_t)narrowed(format, scattered(i));
        partial[i] = scattered(COUNT + i);
        expected[i] = (widened(format, halves[i]) * 0.3f + partial[i]) / 7;
    }
    reduce_combine(reducer_get(VECTOR_SCALAR),
                   &(struct combine){.dtype = COVEY_BFLOAT16,
                                     .op = COVEY_PREMUL_SUM,
                                     .k = 2,
                                     .m = 2,
                                     .sources = (const void *[]){halves, partial},
                                     .source_traits = (uint8_t[]){OPERAND_SCALED, OPERAND_WIDE},
                                     .destinations = (void *[]){wide, partial},
                                     .destination_traits = (uint8_t[]){OPERAND_WIDE, 0},
                                     .count = COUNT,
                                     .scale.float32 = 0.3f,
                                     .divisor = 7,
                                     .hints = COMBINE_STREAM_LAST});
    assert_memory_equal(wide, expected, sizeof(wide));
    memcpy(halves, partial, sizeof(halves));
    for (unsigned i = 0; i < COUNT; i++)
        assert_int_equal(halves[i], narrowed(format, expected[i]));
}

TEST(the_callers_mode_is_ignored_and_kept)
{
    for (size_t i = 0; i < LENGTH(caller_modes); i++) {
        float_mode_set(caller_modes[i]);
        uint64_t results[] = {
            REDUCED(FLOAT32, SUM, uint32_t, 1, 2),                   /* subnormals */
            REDUCED(FLOAT32, SUM, uint32_t, 0x3f800000, 0x33800000), /* a tie, down to even */
            REDUCED(FLOAT32, SUM, uint32_t, 0x3f800001, 0x33800000), /* and up */
            REDUCED(BFLOAT16, MAX, uint16_t, 1, 2),
            AVERAGED(3, FLOAT64, AVG, uint64_t, 3, 4),
            reduce_read_scale(COVEY_BFLOAT16, &(uint16_t){1}).uint32,
        };
        assert_true(mode_reset(caller_modes[i]));
        assert_memory_equal(results, ((uint64_t[]){3, 0x3f800000, 0x3f800002, 2, 2, 0x10000}),
                            sizeof(results));
    }
}

TEST(auto_picks_the_best_unit)
{
    const struct reducer *best = reducer_get(VECTOR_AVX512);
    best = best ? best : reducer_get(VECTOR_AVX2);
    best = best ? best : reducer_get(VECTOR_NEON);
    assert_ptr_equal(reducer_get(VECTOR_AUTO), best ? best : reducer_get(VECTOR_SCALAR));
    assert_null(reducer_get(VECTOR_END));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_code_widens_exactly),
        cmocka_unit_test(every_gap_rounds_to_nearest_even),
        cmocka_unit_test(extremes_saturate_or_stay_special),
        cmocka_unit_test(narrow_floats_are_rounded_once),
        cmocka_unit_test(min_and_max_order_zeros_and_keep_nan),
        cmocka_unit_test(floats_follow_ieee),
        cmocka_unit_test(integers_wrap_and_compare_by_their_sign),
        cmocka_unit_test(integer_averages_truncate_the_wrapped_sum),
        cmocka_unit_test(bool_reads_nonzero_as_true),
        cmocka_unit_test(sums_follow_the_canonical_tree),
        cmocka_unit_test(wide_and_narrow_operands_mix),
        cmocka_unit_test(the_callers_mode_is_ignored_and_kept),
        cmocka_unit_test(auto_picks_the_best_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
