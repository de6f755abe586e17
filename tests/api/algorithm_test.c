/* The same bits from every algorithm, slice and vector unit. The log must show that each one ran.
 */
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/sweep.h"

#define BIT(verb) (1U << (verb))
#define SCATTERS (BIT(DO_REDUCE_SCATTER) | BIT(DO_REDUCE_SCATTERV))

struct forcing {
    const char *algorithm;
    unsigned verbs;
    int least_ranks, most_ranks;
};

static void forced_calls(struct rank *self)
{
    const struct forcing *forcing = self->argument;
    size_t size = (size_t)self->size, most = getenv("COVEY_SLICE") ? 3000 : 400000;
    const size_t counts[] = {0, 1, 17, 16 * size - 1, 16 * size + 1, 128 * size, most / size + 3};
    uint64_t dice = size;
    EACH_COLLECTIVE (verb) {
        for (size_t i = 0; forcing->verbs & BIT(verb) && i < 3 * COUNT_OF(counts); i++) {
            size_t count = counts[i / 3] / (verbs[verb].send == BLOCK_PER_RANK ? size / 4 + 1 : 1);
            struct recipe recipe = sweep_draw(&dice, verb, count, self->size);
            if (size <= 9 || i % 3 == 0)
                trial_run(self->comm, &recipe);
        }
    }
    if (self->size == forcing->least_ranks || self->size == 7)
        sweep_types(self->comm, DO_ALLREDUCE, 523);
}

static void assert_ran(enum verb verb, const char *algorithm)
{
    char call[64], choice[64];
    snprintf(call, sizeof call, ": %s #", verbs[verb].name);
    snprintf(choice, sizeof choice, "runs %s:", algorithm);
    job_assert_logged(call, choice);
}

static void force_on(const struct forcing *forcing, int size, const char *slice)
{
    char env[128];
    snprintf(env, sizeof env, "COVEY_DEBUG=info COVEY_ALGO=%s %s", forcing->algorithm, slice);
    JOB(size, forced_calls, forcing, .env = env);
    EACH_COLLECTIVE (verb)
        if (forcing->verbs & BIT(verb))
            assert_ran(verb, forcing->algorithm);
    if (*slice)
        job_assert_logged(forcing->algorithm, "COVEY_SLICE");
}

static void force(struct forcing forcing)
{
    static const int sizes[] = {2, 3, 4, 5, 6, 7, 8, 9, 16, 33};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (sizes[i] < forcing.least_ranks || sizes[i] > forcing.most_ranks)
            continue;
        force_on(&forcing, sizes[i], "COVEY_SLICE=128");
        if (sizes[i] == forcing.least_ranks || sizes[i] == 7)
            force_on(&forcing, sizes[i], "");
    }
}

#define MOST SCALED(33, 9)

TEST(one_shot)
{
    force((struct forcing){"one_shot", BIT(COLLECTIVES) - 1, 2, MOST});
}

TEST(star)
{
    force((struct forcing){"star", BIT(DO_ALLREDUCE), 2, MOST});
}

TEST(two_shot)
{
    force((struct forcing){"two_shot", BIT(DO_ALLREDUCE) | BIT(DO_REDUCE), 2, MOST});
}

TEST(pairs)
{
    force((struct forcing){"pairs", BIT(DO_ALLREDUCE) | BIT(DO_REDUCE) | SCATTERS, 3, MOST});
}

TEST(exchange)
{
    force((struct forcing){"exchange", BIT(DO_ALLREDUCE), 2, 2});
}

TEST(tree)
{
    force(
        (struct forcing){"tree", BIT(DO_ALLREDUCE) | BIT(DO_REDUCE) | BIT(DO_BROADCAST), 2, MOST});
}

TEST(two_level)
{
    force((struct forcing){"two_level", BIT(DO_ALLREDUCE), 3, MOST});
}

TEST(ring)
{
    force((struct forcing){"ring", BIT(DO_ALLGATHER) | BIT(DO_ALLGATHERV), 2, MOST});
}

static void one_sum(struct rank *self)
{
    RUN(self->comm, DO_ALLREDUCE, .count = 100000);
}

TEST(a_ring_is_not_allowed_to_reduce)
{
    JOB(5, one_sum, .env = "COVEY_DEBUG=info COVEY_ALGO=ring");
    job_assert_logged("allreduce", "canonical");
}

static void all_types(struct rank *self)
{
    sweep_types(self->comm, DO_ALLREDUCE, 31);
    sweep_types(self->comm, DO_ALLREDUCE, 10007);
}

static bool processor_has(const char *unit)
{
#ifdef __x86_64__
    if (strcmp(unit, "avx2") == 0)
        return __builtin_cpu_supports("avx2");
    if (strcmp(unit, "avx512") == 0)
        return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
    if (strcmp(unit, "neon") == 0)
        return true;
#endif
    return strcmp(unit, "scalar") == 0;
}

static void lacking_unit(struct rank *self)
{
    CHECK_STATUS(covey_comm_from_env(NULL, &self->comm), COVEY_ERR_UNSUPPORTED, "COVEY_VECTOR");
}

TEST(each_vector_unit_gives_the_same_bits_or_is_refused)
{
    static const char *const units[] = {"scalar", "avx2", "avx512", "neon"};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        char env[64];
        snprintf(env, sizeof env, "COVEY_DEBUG=info COVEY_VECTOR=%s", units[i]);
        if (!processor_has(units[i])) {
            JOB(1, lacking_unit, .env = env, .bare = true);
            continue;
        }
        JOB(3, all_types, .env = env);
        job_assert_logged("covey info", units[i]);
    }
}

static void scalar_on_odd_ranks(struct rank *self)
{
    if (self->rank % 2)
        setenv("COVEY_VECTOR", "scalar", 1);
}

TEST(ranks_may_use_different_vector_units)
{
    JOB(4, all_types, .prepare = scalar_on_odd_ranks);
}

/* The pieces pick other algorithms than the whole, and start at other offsets. */
static void in_pieces(struct rank *self)
{
    struct trial trial;
    trial_open(&trial, self->comm, RECIPE(DO_ALLREDUCE, .dtype = COVEY_BFLOAT16, .count = 400000));
    uint16_t *send = trial.arguments.send.data, *recv = trial.arguments.recv.data;
    for (size_t done = 0, piece = 1; done < trial.recipe.count; done += piece, piece *= 3) {
        size_t rest = trial.recipe.count - done;
        CHECK_OK(covey_allreduce(self->comm, send + done, recv + done, piece < rest ? piece : rest,
                                 COVEY_BFLOAT16, COVEY_SUM, NULL));
    }
    trial_conclude(&trial);
}

TEST(an_element_does_not_depend_on_its_bucket)
{
    JOB(2, in_pieces);
    JOB(7, in_pieces);
}

static void rounding_up(struct rank *self)
{
    const covey_op ops[] = {COVEY_SUM, COVEY_AVG, COVEY_PREMUL_SUM};
    for (covey_dtype dtype = COVEY_FLOAT16; dtype <= COVEY_FLOAT8_E5M2; dtype++) {
        for (size_t i = 0; i < 2 * COUNT_OF(ops); i++) {
            struct trial trial;
            trial_open(&trial, self->comm,
                       RECIPE(DO_ALLREDUCE, .dtype = dtype, .op = ops[i / 2],
                              .count = i % 2 ? 20000 : 2, .seed = i));
            fesetround(FE_UPWARD);
            CHECK_OK(trial_issue(&trial));
            CHECK_EQUAL(fegetround(), FE_UPWARD);
            fesetround(FE_TONEAREST);
            trial_conclude(&trial);
        }
    }
}

TEST(the_callers_rounding_mode_is_neither_used_nor_changed)
{
    JOB(3, rounding_up);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_shot),
        cmocka_unit_test(two_shot),
        cmocka_unit_test(star),
        cmocka_unit_test(pairs),
        cmocka_unit_test(exchange),
        cmocka_unit_test(tree),
        cmocka_unit_test(two_level),
        cmocka_unit_test(ring),
        cmocka_unit_test(a_ring_is_not_allowed_to_reduce),
        cmocka_unit_test(each_vector_unit_gives_the_same_bits_or_is_refused),
        cmocka_unit_test(ranks_may_use_different_vector_units),
        cmocka_unit_test(an_element_does_not_depend_on_its_bucket),
        cmocka_unit_test(the_callers_rounding_mode_is_neither_used_nor_changed),
    };
    return JOB_MAIN(tests, argc, argv);
}
