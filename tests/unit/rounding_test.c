/* Philox, and the statistics of stochastic rounding. Seeds are fixed, so nothing here is chancy. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <float.h>
#include <math.h>

#include "reduce/coding.h"
#include "support/dice.h"

#define SAMPLES (1 << 16)
#define LIMIT 5 /* standard errors */

static const struct format {
    covey_dtype wire;
    int fraction_bits, least_exponent; /* the latter in a block whose peak is PEAK */
} formats[] = {{COVEY_BFLOAT16, 7, -126},
               {COVEY_FLOAT16, 10, -14},
               {COVEY_FLOAT8_E4M3, 3, -6},
               {COVEY_FLOAT8_E5M2, 2, -21}};

#define PEAK 256.0F
#define EACH_FORMAT(f) for (const struct format *f = formats; f < formats + LENGTH(formats); f++)

static float given[SAMPLES], rounded[SAMPLES];

typedef void rounder(covey_dtype wire, struct dice dice);

/* As a plan's step does it. */
static void round_stochastically(covey_dtype wire, struct dice dice)
{
    reduce_combine(reducer_get(VECTOR_AUTO),
                   &(struct combine){.dtype = COVEY_FLOAT32,
                                     .k = 1,
                                     .m = 1,
                                     .sources = (const void *[]){given},
                                     .destinations = (void *[]){rounded},
                                     .count = SAMPLES,
                                     .narrowing = {wire, wire, dice, .hop = dice.hop}});
}

static void round_with(covey_dtype wire, const uint16_t *noise)
{
    static char room[2 * SAMPLES];
    const struct reducer *unit = reducer_get(VECTOR_AUTO);
    struct codes codes = codes_at(wire, room, SAMPLES, 0);
    unit->encode[wire](codes, given, noise, SAMPLES);
    coding_decode(unit, wire, rounded, codes, SAMPLES);
}

static void round_to_nearest(covey_dtype wire, struct dice dice)
{
    static uint16_t halves[SAMPLES];
    (void)dice;
    for (size_t i = 0; i < SAMPLES; i++)
        halves[i] = 1 << (NOISE_BITS - 1);
    round_with(wire, halves);
}

static bool is_sample(size_t i)
{
    return i % GRID_BLOCK != 5;
}

static void fill(float value)
{
    for (size_t i = 0; i < SAMPLES; i++)
        given[i] = is_sample(i) ? value : PEAK;
}

/* Whether only the two neighbours come out, and the upper as often as is due. */
static bool is_unbiased(rounder *round, const struct format *f, double below, double step,
                        double share)
{
    static uint64_t seed;
    double ups = 0, samples = 0;
    fill((float)(below + share * step));
    round(f->wire, (struct dice){.seed = ++seed});
    for (size_t i = 0; i < SAMPLES; i++) {
        if (!is_sample(i))
            continue;
        assert_true(rounded[i] == below || rounded[i] == below + step);
        ups += rounded[i] != below;
        samples++;
    }
    return fabs(ups - share * samples) < LIMIT * sqrt(samples * share * (1 - share));
}

/* From 0 and other subnormals, over the least normal number, to the ends of ordinary binades. */
static void try_values(rounder *round, bool expected)
{
    static const double shares[] = {1.0 / 1024, 0.125, 0.46875, 0.53125, 0.75, 1023.0 / 1024};
    EACH_FORMAT(f)
    {
        double one = 1 << f->fraction_bits, least = ldexp(1, f->least_exponent - f->fraction_bits);
        const double places[][2] = {
            {0, least},     {1, least},         {one - 1, least},        {one, least},
            {one, 1 / one}, {one + 1, 4 / one}, {2 * one - 1, 128 / one}};
        for (size_t p = 0; p < LENGTH(places); p++)
            for (size_t s = 0; s < 2 * LENGTH(shares); s++) {
                double step = s % 2 ? -places[p][1] : places[p][1];
                if (is_unbiased(round, f, places[p][0] * step, step, shares[s / 2]) != expected)
                    fail_msg("%s: %g steps of %a and %g", dtype_table[f->wire].name, places[p][0],
                             step, shares[s / 2]);
            }
    }
}

static void no_format_has_a_bias(void **state)
{
    (void)state;
    try_values(round_stochastically, true);
}

static void rounding_to_nearest_fails_each_of_those_tests(void **state)
{
    (void)state;
    try_values(round_to_nearest, false);
}

static void over_all_noise_the_mean_is_the_value(void **state)
{
    static uint16_t every[SAMPLES];
    (void)state;
    for (size_t i = 0; i < SAMPLES; i++)
        every[i] = (uint16_t)i;
    EACH_FORMAT(f)
    for (uint64_t trial = 0; trial < 300; trial++) {
        float value = float_of_bits((uint32_t)(dice_mix(1, trial) % 0x47000000));
        double total = 0, low = INFINITY, high = 0;
        for (size_t i = 0; i < SAMPLES; i++)
            given[i] = value;
        round_with(f->wire, every);
        for (size_t i = 0; i < SAMPLES; i++) {
            total += rounded[i];
            low = fmin(low, rounded[i]);
            high = fmax(high, rounded[i]);
        }
        double step = high > low ? high - low : fmax(ldexp(low, -f->fraction_bits), 0x1p-24);
        assert_true(fabs(total / SAMPLES - value) <=
                    (f->wire == COVEY_BFLOAT16 ? 0 : step * 0x1p-17));
    }
}

static void philox_gives_its_published_vectors(void **state)
{
    static const struct {
        struct philox counter;
        uint64_t key;
        struct philox bits;
    } vectors[] = {
        {{{0, 0, 0, 0}}, 0, {{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}}},
        {{{~0U, ~0U, ~0U, ~0U}}, UINT64_MAX, {{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}}},
        {{{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}},
         0x299f31d0a4093822,
         {{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}}},
    };
    (void)state;
    for (size_t i = 0; i < LENGTH(vectors); i++) {
        struct philox bits = philox_of(vectors[i].counter, vectors[i].key);
        assert_memory_equal(&bits, &vectors[i].bits, sizeof bits);
    }
}

/* Halfway between two values, independent roundings agree half of the time. */
static void no_two_seeds_ranks_hops_or_elements_share_bits(void **state)
{
    static const struct dice all[] = {{0},
                                      {.seed = 1},
                                      {.seed = 1ULL << 32},
                                      {.rank = 1},
                                      {.rank = 2},
                                      {.hop = HOP_RESULT},
                                      {.hop = HOP_SUM},
                                      {.rank = 1, .hop = HOP_SUM},
                                      {.hop = HOP_SUM + 1},
                                      {.first = SAMPLES},
                                      {.first = 1ULL << 35}};
    static bool ups[LENGTH(all)][SAMPLES];
    (void)state;
    for (size_t a = 0; a < LENGTH(all); a++) {
        for (size_t i = 0; i < SAMPLES; i++)
            given[i] = 1 + 0x1p-8F;
        round_stochastically(COVEY_BFLOAT16, all[a]);
        for (size_t i = 0; i < SAMPLES; i++)
            ups[a][i] = rounded[i] > 1;
        for (size_t b = 0; b <= a; b++)
            for (size_t lag = a == b; lag <= 16; lag++) {
                long lead = 0;
                for (size_t i = 0; i < SAMPLES; i++)
                    lead += ups[a][i] == ups[b][(i + lag) % SAMPLES] ? 1 : -1;
                assert_true(fabs((double)lead) < LIMIT * sqrt(SAMPLES));
            }
    }
}

static void nans_and_infinities_pass_and_no_finite_value_becomes_one(void **state)
{
    const float values[] = {INFINITY, -INFINITY, NAN, float_of_bits(0xff800001), FLT_MAX, -FLT_MAX,
                            65505,    -0.0F,     1.5F};
    (void)state;
    EACH_FORMAT(f)
    {
        for (size_t i = 0; i < SAMPLES; i++) /* in the second half, 1.5 is a block's peak */
            given[i] = i >= SAMPLES / 2 && i % 9 > 3 ? 1.5F : values[i % LENGTH(values)];
        round_stochastically(f->wire, (struct dice){0});
        for (size_t i = 0; i < SAMPLES; i++) {
            assert_int_equal(isnan(rounded[i]) != 0, isnan(given[i]) != 0);
            assert_int_equal(isinf(rounded[i]) != 0, isinf(given[i]) != 0);
            assert_int_equal(signbit(rounded[i]) != 0, signbit(given[i]) != 0);
            assert_true(i < SAMPLES / 2 || isnan(given[i]) || rounded[i] == given[i]);
        }
    }
}

static void what_has_been_rounded_stays_as_it_is(void **state)
{
    (void)state;
    EACH_FORMAT(f)
    for (uint32_t spread = 1 << 20; spread; spread <<= 1) {
        for (size_t i = 0; i < SAMPLES; i++) {
            uint32_t top = (uint32_t)(1 + dice_mix(2, i / GRID_BLOCK) % 255) << 23;
            given[i] =
                float_of_bits(top - 1 - (uint32_t)(dice_mix(spread, i) % min_size(spread, top)));
        }
        round_stochastically(f->wire, (struct dice){0});
        memcpy(given, rounded, sizeof given);
        round_stochastically(f->wire, (struct dice){.seed = 1});
        assert_memory_equal(given, rounded, sizeof given);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_format_has_a_bias),
        cmocka_unit_test(rounding_to_nearest_fails_each_of_those_tests),
        cmocka_unit_test(over_all_noise_the_mean_is_the_value),
        cmocka_unit_test(philox_gives_its_published_vectors),
        cmocka_unit_test(no_two_seeds_ranks_hops_or_elements_share_bits),
        cmocka_unit_test(nans_and_infinities_pass_and_no_finite_value_becomes_one),
        cmocka_unit_test(what_has_been_rounded_stays_as_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
