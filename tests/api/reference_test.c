/* The reference is pinned to values worked out on paper, and its inputs must tell orders apart. */
#include <math.h>

#include "support/dice.h"
#include "support/job.h"
#include "support/reference.h"

#define REDUCE(dtype, op, ...)                                   \
    reference_reduce(dtype, op, (uint64_t[]){__VA_ARGS__}, NULL, \
                     (int)COUNT_OF(((uint64_t[]){__VA_ARGS__})))

TEST(floats_round_to_even_and_saturate)
{
    static const struct {
        covey_dtype dtype;
        double value;
        uint64_t bits;
    } known[] = {
        {COVEY_FLOAT16, 1, 0x3c00},          {COVEY_FLOAT16, 2049, 0x6800},
        {COVEY_FLOAT16, 2051, 0x6802},       {COVEY_FLOAT16, 65519, 0x7bff},
        {COVEY_FLOAT16, 65520, 0x7c00},      {COVEY_FLOAT16, 0x1p-24, 1},
        {COVEY_FLOAT16, -0x1p-25, 0x8000},   {COVEY_BFLOAT16, -2, 0xc000},
        {COVEY_FLOAT32, 0.1, 0x3dcccccd},    {COVEY_FLOAT64, 0.1, 0x3fb999999999999a},
        {COVEY_FLOAT8_E4M3, 448, 0x7e},      {COVEY_FLOAT8_E4M3, -INFINITY, 0xfe},
        {COVEY_FLOAT8_E4M3, 0x1p-9, 1},      {COVEY_FLOAT8_E5M2, 1e9, 0x7b},
        {COVEY_FLOAT8_E5M2, INFINITY, 0x7c},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        assert_int_equal(reference_encode(known[i].dtype, known[i].value), known[i].bits);
}

TEST(narrow_floats_survive_a_round_trip)
{
    const covey_dtype narrow[] = {COVEY_FLOAT16, COVEY_BFLOAT16, COVEY_FLOAT8_E4M3,
                                  COVEY_FLOAT8_E5M2};
    for (size_t i = 0; i < COUNT_OF(narrow); i++)
        for (uint64_t bits = 0; bits >> 8 * reference_size(narrow[i]) == 0; bits++)
            assert_true(reference_same(
                narrow[i], bits, reference_encode(narrow[i], reference_decode(narrow[i], bits))));
}

TEST(reductions_keep_the_promised_corners)
{
    const uint64_t one = 0x3f800000, two_to_24 = 0x4b800000, minus_zero = 0x80000000;
    assert_int_equal(REDUCE(COVEY_FLOAT32, COVEY_SUM, two_to_24, one, one, one), two_to_24 + 1);
    assert_int_equal(REDUCE(COVEY_FLOAT32, COVEY_SUM, two_to_24, one, one), two_to_24);
    assert_int_equal(REDUCE(COVEY_FLOAT16, COVEY_SUM, 0x6800, 0x3c00, 0x3c00), 0x6801);
    assert_int_equal(REDUCE(COVEY_FLOAT32, COVEY_MIN, 0, minus_zero), minus_zero);
    assert_int_equal(REDUCE(COVEY_FLOAT32, COVEY_MAX, minus_zero, 0), 0);
    assert_int_equal(REDUCE(COVEY_FLOAT8_E4M3, COVEY_MAX, 0x7e, 0xff), 0x7f);
    assert_int_equal(REDUCE(COVEY_INT8, COVEY_AVG, 0xfe, 0xff), 0xff);
    assert_int_equal(REDUCE(COVEY_INT8, COVEY_MIN, 0x7f, 0x80), 0x80);
    assert_int_equal(REDUCE(COVEY_UINT8, COVEY_AVG, 200, 100), 22);
    const uint64_t terms[] = {100, 7}, scales[] = {3, 0xfe};
    assert_int_equal(reference_reduce(COVEY_INT8, COVEY_PREMUL_SUM, terms, scales, 2), 30);
    assert_int_equal(REDUCE(COVEY_BOOL, COVEY_AND, 2, 4), 1);
    assert_int_equal(REDUCE(COVEY_BOOL, COVEY_XOR, 2, 4), 0);
}

static bool order_shows(covey_dtype dtype, uint64_t seed)
{
    uint64_t terms[4], crossed[4];
    for (int rank = 0; rank < 4; rank++)
        crossed[rank % 2 * 2 + rank / 2] = terms[rank] = reference_input(dtype, seed, rank);
    return !reference_same(dtype, reference_reduce(dtype, COVEY_SUM, terms, NULL, 4),
                           reference_reduce(dtype, COVEY_SUM, crossed, NULL, 4));
}

/* Sums of float8_e4m3 are exact in float32, in any order. */
TEST(inputs_show_the_order_of_a_sum)
{
    const covey_dtype inexact[] = {COVEY_FLOAT16, COVEY_BFLOAT16, COVEY_FLOAT32, COVEY_FLOAT64,
                                   COVEY_FLOAT8_E5M2};
    for (size_t i = 0; i < COUNT_OF(inexact); i++) {
        int shown = 0;
        for (uint64_t element = 0; element < 10000; element++)
            shown += order_shows(inexact[i], dice_mix(1, element));
        assert_in_range(shown, 100, 10000);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_round_to_even_and_saturate),
        cmocka_unit_test(narrow_floats_survive_a_round_trip),
        cmocka_unit_test(reductions_keep_the_promised_corners),
        cmocka_unit_test(inputs_show_the_order_of_a_sum),
    };
    return JOB_MAIN(tests, argc, argv);
}
