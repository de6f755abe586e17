/* The same bits from every algorithm, slice and vector unit. The log must show that each one ran.
 */
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/sweep.h"

#define BIT(verb) (1U << (verb))
#define SCATTERS (BIT(DO_REDUCE_SCATTER) | BIT(DO_REDUCE_SCATTERV))
#define GATHERS (BIT(DO_ALLGATHER) | BIT(DO_ALLGATHERV))
#define REDUCTIONS (BIT(DO_ALLREDUCE) | BIT(DO_REDUCE) | SCATTERS)
#define TREE_VERBS (BIT(DO_ALLREDUCE) | BIT(DO_REDUCE) | BIT(DO_BROADCAST))

enum forcing_trait {
    OWN_ORDER = 1,  /* it does not reduce where the canonical order must hold */
    HIERARCHIC = 2, /* its `least_ranks` are hosts, where those hold several ranks */
};

struct forcing {
    const char *algorithm;
    unsigned verbs;
    int least_ranks, most_ranks;
    unsigned traits;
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
    if (forcing->verbs & BIT(DO_ALLREDUCE) &&
        (self->size == forcing->least_ranks || self->size == 7))
        sweep_types(self->comm, DO_ALLREDUCE, 523);
}

static void assert_ran(enum verb verb, const char *algorithm)
{
    char call[64], choice[64];
    snprintf(call, sizeof call, ": %s #", verbs[verb].name);
    snprintf(choice, sizeof choice, "runs %s:", algorithm);
    job_assert_logged(call, choice);
}

static void force_on(const struct forcing *forcing, const char *network, int size,
                     const char *slice)
{
    char env[128];
    snprintf(env, sizeof env, "COVEY_DEBUG=info COVEY_ALGO=%s %s", forcing->algorithm, slice);
    JOB(size, forced_calls, forcing, .env = env, .network = network);
    EACH_COLLECTIVE (verb)
        if (forcing->verbs & BIT(verb))
            assert_ran(verb, forcing->algorithm);
    if (*slice)
        job_assert_logged(forcing->algorithm, "COVEY_SLICE");
}

static struct forcing where_canonical(struct forcing forcing)
{
    forcing.verbs &= forcing.traits & OWN_ORDER ? ~REDUCTIONS : ~0U;
    return forcing;
}

static void force_on_one_host(void **state)
{
    static const int sizes[] = {2, 3, 4, 5, 6, 7, 8, 9, 16, 33};
    struct forcing forcing = where_canonical(*(const struct forcing *)*state);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (sizes[i] < forcing.least_ranks || sizes[i] > forcing.most_ranks)
            continue;
        force_on(&forcing, "shm", sizes[i], "COVEY_SLICE=128");
        if (sizes[i] == forcing.least_ranks || sizes[i] == 7)
            force_on(&forcing, "shm", sizes[i], "");
    }
}

static void force_over_tcp(void **state)
{
    struct forcing forcing = where_canonical(*(const struct forcing *)*state);
    force_on(&forcing, "tcp", forcing.least_ranks, "");
    force_on(&forcing, "tcp", SCALED(13, 5), "COVEY_SLICE=512");
}

/* The reproducible ones take whole hosts, blocks of two ranks and single ranks as their groups. */
static void force_across_machines(void **state)
{
    static const struct place {
        const char *network;
        int ranks, groups;
        bool sanitized; /* it runs under a sanitizer too */
    } places[] = {{"1+1", 2, 2, false},
                  {"2+2", 4, 2, false},
                  {"3+1+2", 6, 3, true},
                  {"ABCABCA", 7, 3, false},
                  {"1+1+2+1+1+1+1", 8, 7, false},
                  {"2+2+1 reproducible", 5, 3, false},
                  {"AABBAAB reproducible", 7, 4, true},
                  {"3+1+2 reproducible", 6, 6, false}};
    for (const struct place *place = places; place < places + COUNT_OF(places); place++) {
        struct forcing forcing = *(const struct forcing *)*state;
        forcing = strstr(place->network, "reproducible") ? where_canonical(forcing) : forcing;
        int members = forcing.traits & HIERARCHIC ? place->groups : place->ranks;
        bool in_blocks = forcing.verbs & REDUCTIONS || !strstr(place->network, "reproducible");
        if (in_blocks && members >= forcing.least_ranks && SCALED(true, place->sanitized))
            force_on(&forcing, place->network, place->ranks,
                     place->ranks % 2 ? "COVEY_SLICE=512" : "");
    }
}

#define MOST SCALED(33, 9)

/* clang-format off */
/* X(name, verbs, least ranks, most ranks, traits) */
#define ON_ONE_HOST(X)                                                                             \
    X(two_shot, BIT(DO_ALLREDUCE) | BIT(DO_REDUCE), 2, MOST, 0)                                    \
    X(pairs, REDUCTIONS, 3, MOST, 0)                                                               \
    X(exchange, BIT(DO_ALLREDUCE), 2, 2, 0)
#define ANYWHERE(X)                                                                                \
    X(one_shot, BIT(COLLECTIVES) - 1, 2, MOST, 0)                                                  \
    X(star, BIT(DO_ALLREDUCE), 2, MOST, 0)                                                         \
    X(two_level, BIT(DO_ALLREDUCE), 3, MOST, 0)                                                    \
    X(tree, TREE_VERBS, 2, MOST, HIERARCHIC)                                                       \
    X(doubling, BIT(DO_ALLREDUCE), 2, MOST, HIERARCHIC)                                            \
    X(halving, REDUCTIONS, 2, MOST, HIERARCHIC)                                                    \
    X(pairwise, REDUCTIONS | GATHERS | BIT(DO_ALLTOALL), 2, 9, HIERARCHIC)                         \
    X(bruck, GATHERS | BIT(DO_ALLTOALL) | BIT(DO_BARRIER), 2, MOST, HIERARCHIC)                    \
    X(ring, REDUCTIONS | GATHERS | BIT(DO_BROADCAST), 2, MOST, HIERARCHIC | OWN_ORDER)             \
    X(biring, BIT(DO_ALLREDUCE) | SCATTERS | GATHERS, 3, 9, HIERARCHIC | OWN_ORDER)                \
    X(double_tree, TREE_VERBS, 2, 9, HIERARCHIC | OWN_ORDER)
/* clang-format on */

#define FORCING(name, ...) static struct forcing name = {#name, __VA_ARGS__};
ON_ONE_HOST(FORCING)
ANYWHERE(FORCING)

static void large_calls(struct rank *self)
{
    uint64_t dice = 1;
    EACH_COLLECTIVE (verb)
        for (int i = 0; (BIT(DO_ALLREDUCE) | SCATTERS | GATHERS) & BIT(verb) && i < 3; i++) {
            struct recipe recipe =
                sweep_draw(&dice, verb, verb == DO_ALLREDUCE ? 1000003 : 100003, self->size);
            trial_run(self->comm, &recipe);
        }
}

TEST(a_fast_network_gets_several_rails)
{
    JOB(5, large_calls, .network = "ABABA", .env = "COVEY_DEBUG=info COVEY_NET_BANDWIDTH=400Gbit");
    job_assert_logged(": allreduce #", " on 2 rails against");
    job_assert_logged(": reduce_scatter #", " on 2 rails against");
    job_assert_logged(": allgather #", " on 2 rails against");
}

static void one_sum(struct rank *self)
{
    RUN(self->comm, DO_ALLREDUCE, .count = 100000);
}

TEST(a_ring_is_not_allowed_to_reduce)
{
    JOB(5, one_sum, .network = "shm", .env = "COVEY_DEBUG=info COVEY_ALGO=ring");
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
#define HOST_TEST(name, ...) {#name, force_on_one_host, NULL, NULL, &(name)},
#define NETWORK_TESTS(name, ...)                              \
    {#name "_over_tcp", force_over_tcp, NULL, NULL, &(name)}, \
        {#name "_across_machines", force_across_machines, NULL, NULL, &(name)},
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fast_network_gets_several_rails),
        cmocka_unit_test(a_ring_is_not_allowed_to_reduce),
        cmocka_unit_test(each_vector_unit_gives_the_same_bits_or_is_refused),
        cmocka_unit_test(ranks_may_use_different_vector_units),
        cmocka_unit_test(an_element_does_not_depend_on_its_bucket),
        cmocka_unit_test(the_callers_rounding_mode_is_neither_used_nor_changed),
        ON_ONE_HOST(HOST_TEST) ANYWHERE(HOST_TEST) ANYWHERE(NETWORK_TESTS)};
    return JOB_MAIN(tests, argc, argv);
}
