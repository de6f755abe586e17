#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>

#include "algo/algorithm.h"
#include "algo/tuner.h"
#include "base/types.h"

static const struct tuner_limits limits = {2 * MIB, 128, 256 * KIB, 16 * MIB, 0};

struct setting {
    int ranks;
    bool crowded;
    const char *algo;
    size_t slice;
};

static struct tuner make(struct setting setting, int rank)
{
    struct params params;
    params_default(&params);
    snprintf(params.algo, sizeof params.algo, "%s", setting.algo ? setting.algo : "auto");
    params.slice = setting.slice;
    struct topo topo = topo_one_host(setting.ranks);
    topo.cores = setting.crowded ? 1 : setting.ranks;
    topo.crowded = setting.crowded;
    struct tuner tuner;
    assert_int_equal(tuner_init(&tuner, &topo, &params, limits, rank), COVEY_OK);
    return tuner;
}

static struct signature call(enum call_kind kind, size_t bytes, covey_dtype dtype)
{
    return (struct signature){.count = bytes / dtype_size(dtype), .kind = kind, .dtype = dtype};
}

static char why[512];

static struct choice choose(struct setting setting, struct signature signature)
{
    struct tuner tuner = make(setting, 0);
    struct text text = TEXT(why);
    struct choice choice = tuner_choose(&tuner, &signature, &text);
    tuner_destroy(&tuner);
    return choice;
}

static void assert_fits(struct tuner *tuner, const struct signature *signature,
                        struct choice choice)
{
    const struct plan *plan = NULL;
    assert_int_equal(tuner_plan(tuner, &choice, signature, &plan), COVEY_OK);
    bool widens = plan->has_partials || signature->op == COVEY_PREMUL_SUM;
    covey_dtype widest = widens ? dtype_wide(signature->dtype) : signature->dtype;
    size_t bytes = choice.slice * dtype_size(widest);
    assert_true(choice.slice > 0 && choice.window > 0);
    assert_true(choice.slice % PLAN_SHARE_UNIT == 0 || choice.window == 1);
    assert_true(!plan->pool.slots || plan_pool_need(plan->pool, choice.window, bytes,
                                                    limits.slot_overhead) <= limits.pool_bytes);
    assert_true(bytes * choice.window * plan->n_scratch <= limits.scratch_bytes);
    assert_true(choice.algorithm->canonical || !kind_is(signature->kind, KIND_REDUCES));
}

static void check_call(struct tuner *tuners, size_t count, const struct signature *signature)
{
    struct choice first = tuner_choose(&tuners[0], signature, NULL);
    for (size_t i = 0; i < count; i++) {
        struct choice choice = tuner_choose(&tuners[i], signature, NULL);
        assert_ptr_equal(choice.algorithm, first.algorithm);
        assert_int_equal(choice.slice, first.slice);
        assert_int_equal(choice.window, first.window);
        assert_fits(&tuners[i], signature, choice);
    }
}

static void check_kind(struct tuner *tuners, size_t count, enum call_kind kind)
{
    static const size_t sizes[] = {0, 8, 4 * KIB, 64 * KIB, MIB, MIB * MIB};
    static const covey_dtype dtypes[] = {COVEY_FLOAT8_E4M3, COVEY_BFLOAT16, COVEY_FLOAT64};
    for (size_t size = 0; size < LENGTH(sizes); size++) {
        for (size_t dtype = 0; dtype < LENGTH(dtypes); dtype++) {
            struct signature signature = call(kind, sizes[size], dtypes[dtype]);
            check_call(tuners, count, &signature);
            signature.op = kind_is(kind, KIND_REDUCES) ? COVEY_PREMUL_SUM : 0;
            check_call(tuners, count, &signature);
        }
    }
}

static void check_setting(struct setting setting)
{
    struct tuner tuners[] = {make(setting, 0), make(setting, setting.ranks / 2),
                             make(setting, setting.ranks - 1)};
    for (int kind = 0; kind < CALL_KIND_END; kind++)
        if (algorithm_one_shot.build[kind])
            check_kind(tuners, LENGTH(tuners), kind);
    for (size_t i = 0; i < LENGTH(tuners); i++)
        tuner_destroy(&tuners[i]);
}

static void ranks_choose_alike_and_within_the_limits(void **state)
{
    (void)state;
    static const int ranks[] = {1, 2, 3, 8, 16, 33, HOST_MAX_RANKS - 1, HOST_MAX_RANKS};
    const struct algorithm *const *row = algorithms;
    do {
        const char *algo = *row ? (*row)->name : NULL;
        for (size_t i = 0; i < LENGTH(ranks); i++) {
            check_setting((struct setting){ranks[i], false, algo, 0});
            check_setting((struct setting){ranks[i], true, algo, 0});
            check_setting((struct setting){ranks[i], false, algo, i % 2 ? 1 : SIZE_MAX});
        }
    } while (*row++);
}

/* Far from any threshold, so that retuning leaves these alone. */
static void size_and_machine_decide(void **state)
{
    (void)state;
    struct signature small = call(CALL_ALLREDUCE, 8, COVEY_FLOAT32);
    struct signature large = call(CALL_ALLREDUCE, 128 * MIB, COVEY_FLOAT32);
    struct signature narrow = call(CALL_ALLREDUCE, 128 * MIB, COVEY_BFLOAT16);
    assert_string_equal(choose((struct setting){.ranks = 8}, small).name, "one_shot");
    assert_non_null(strstr(why, "for 8 B with 8 ranks on 8 cores, "));
    assert_string_equal(choose((struct setting){.ranks = 1}, large).name, "one_shot");
    assert_string_equal(choose((struct setting){.ranks = 2}, large).name, "exchange");
    assert_string_equal(choose((struct setting){.ranks = 8}, large).name, "pairs");
    assert_string_equal(choose((struct setting){.ranks = 8}, narrow).name, "two_shot");
}

static void a_forced_algorithm_is_used_where_it_applies(void **state)
{
    (void)state;
    struct signature allreduce = call(CALL_ALLREDUCE, 8, COVEY_FLOAT32);
    struct signature allgather = call(CALL_ALLGATHER, 8, COVEY_FLOAT32);
    assert_string_equal(choose((struct setting){4, .algo = "tree"}, allreduce).name, "tree");
    assert_non_null(strstr(why, "COVEY_ALGO names it"));
    assert_string_equal(choose((struct setting){4, .algo = "tree"}, allgather).name, "one_shot");
    assert_non_null(strstr(why, "COVEY_ALGO=tree does not serve this operation"));
    assert_string_equal(choose((struct setting){4, .algo = "exchange"}, allreduce).name,
                        "one_shot");
    assert_non_null(strstr(why, "this number of ranks"));
    assert_string_equal(choose((struct setting){4, .algo = "ring"}, allgather).name, "ring");
    assert_string_equal(choose((struct setting){4, .algo = "ring"}, allreduce).name, "one_shot");
    assert_non_null(strstr(why, "canonical order"));
}

static void a_forced_slice_is_used_where_it_fits(void **state)
{
    (void)state;
    struct signature signature = call(CALL_ALLTOALL, MIB, COVEY_FLOAT32);
    assert_int_equal(choose((struct setting){4, .slice = 4 * KIB + 1}, signature).slice, KIB);
    assert_non_null(strstr(why, "up to 4 KiB, after COVEY_SLICE"));
    assert_int_equal(choose((struct setting){4, .slice = 1}, signature).slice, PLAN_SHARE_UNIT);
    assert_true(choose((struct setting){4, .slice = MIB}, signature).slice < MIB / 4);
    assert_non_null(strstr(why, "to fit"));
}

static const struct plan *plan_for(struct tuner *tuner, enum call_kind kind, size_t bytes, int root)
{
    struct signature signature = call(kind, bytes, COVEY_INT8);
    signature.root = root;
    struct choice choice = tuner_choose(tuner, &signature, NULL);
    const struct plan *plan = NULL;
    assert_int_equal(tuner_plan(tuner, &choice, &signature, &plan), COVEY_OK);
    return plan;
}

static void plans_are_cached_by_shape(void **state)
{
    (void)state;
    struct tuner tuner = make((struct setting){.ranks = 4}, 1);
    const struct plan *plan = plan_for(&tuner, CALL_GATHER, 8, 2);
    assert_ptr_equal(plan_for(&tuner, CALL_GATHER, 16, 2), plan);
    assert_ptr_not_equal(plan_for(&tuner, CALL_GATHER, 8, 3), plan);
    /* The root field of an uneven call is a digest, and no part of its shape. */
    plan = plan_for(&tuner, CALL_ALLGATHERV, 8, 12345);
    assert_ptr_equal(plan_for(&tuner, CALL_ALLGATHERV, 8, -7), plan);
    tuner_destroy(&tuner);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_choose_alike_and_within_the_limits),
        cmocka_unit_test(size_and_machine_decide),
        cmocka_unit_test(a_forced_algorithm_is_used_where_it_applies),
        cmocka_unit_test(a_forced_slice_is_used_where_it_fits),
        cmocka_unit_test(plans_are_cached_by_shape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
