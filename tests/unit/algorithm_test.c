/* Every algorithm passes the verifier, for every kind that it serves. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "algo/algorithm.h"
#include "topo/sketch.h"
#include "unit/shapes.h"

#define MOST_RANKS 64
#define ALL_ROOTS_UP_TO 17

static bool worth_trying(struct shape shape)
{
    if (!kind_is(shape.kind, KIND_ROOTED))
        return shape.root == 0;
    return shape.topo->ranks <= ALL_ROOTS_UP_TO || shape.root == 0 ||
           shape.root == shape.topo->ranks / 3 || shape.root == shape.topo->ranks - 1;
}

static int verify_roots(const struct algorithm *algorithm, enum call_kind kind, int ranks)
{
    int verified = 0;
    for (struct shape shape = on_one_host(kind, ranks, 0); shape.root < ranks; shape.root++) {
        if (!algorithm_serves(algorithm, kind, ranks) || !worth_trying(shape))
            continue;
        if (algorithm_verify(algorithm, shape) != COVEY_OK)
            fail_msg("%s, %s on %d ranks, root %d: %s", algorithm->name, kind_name(kind), ranks,
                     shape.root, covey_last_error());
        verified++;
    }
    return verified;
}

static void passes_the_verifier(void **state)
{
    int verified = 0;
    for (int kind = 0; kind < CALL_KIND_END; kind++)
        for (int ranks = 1; ranks <= MOST_RANKS; ranks++)
            verified += verify_roots(*state, kind, ranks);
    assert_true(verified > 0);
}

static void one_shot_crosses_hosts(void **state)
{
    (void)state;
    static const char *const layouts[] = {"1+1", "2+2", "3+1+2", "0,1,0,1", "5x1"};
    for (size_t i = 0; i < LENGTH(layouts); i++) {
        struct topo topo;
        assert_int_equal(topo_sketch("the layout", layouts[i], &topo), COVEY_OK);
        for (int kind = 0; kind <= CALL_SPLIT; kind++)
            if (algorithm_verify(&algorithm_one_shot, (struct shape){kind, &topo, 0}) != COVEY_OK)
                fail_msg("%s on %s: %s", kind_name(kind), layouts[i], covey_last_error());
        topo_destroy(&topo);
    }
}

static void one_shot_serves_every_collective(void **state)
{
    (void)state;
    for (int kind = 0; kind < CALL_KIND_END; kind++) {
        bool collective = !kind_is(kind, KIND_MESSAGE) && kind != CALL_REFUSED;
        assert_int_equal(algorithm_serves(&algorithm_one_shot, kind, 1), collective);
        assert_int_equal(algorithm_serves(&algorithm_one_shot, kind, HOST_MAX_RANKS), collective);
    }
}

/* The small path: reserve, copy, signal, a wait per peer, one combine, and the releases last. */
static void a_small_allreduce_has_no_step_to_spare(void **state)
{
    (void)state;
    struct plan *plan = NULL;
    struct shape shape = on_one_host(CALL_ALLREDUCE, 8, 0);
    assert_int_equal(algorithm_plan(&algorithm_one_shot, shape, 3, &plan), COVEY_OK);
    assert_int_equal(plan->n_lanes, 1);
    assert_int_equal(plan->n_steps, 3 + 7 + 1 + 7);
    assert_int_equal(plan->steps[0].flags, STEP_FANOUT);
    assert_int_equal(plan->steps[3 + 7].flags, STEP_FINISH);
    plan_free(plan);
}

static void a_demand_that_is_too_low_is_found(void **state)
{
    (void)state;
    struct algorithm boastful = algorithm_two_shot;
    boastful.demand = algorithm_exchange.demand;
    assert_int_equal(algorithm_verify(&boastful, on_one_host(CALL_ALLREDUCE, 4, 0)),
                     COVEY_ERR_MISMATCH);
    assert_non_null(strstr(covey_last_error(), "demand"));
}

static void a_builder_out_of_memory_says_so_at_the_end(void **state)
{
    (void)state;
    for (const struct algorithm *const *row = algorithms; *row; row++) {
        int ranks = (*row)->least_ranks + ((*row)->most_ranks > (*row)->least_ranks);
        struct builder builder;
        builder_start(&builder, on_one_host(CALL_ALLREDUCE, ranks, 0), 0);
        builder.failed = true;
        (*row)->build[CALL_ALLREDUCE](&builder, (struct team){.size = ranks, .stride = 1});
        struct plan *plan = NULL;
        assert_int_equal(builder_finish(&builder, &plan), COVEY_ERR_NO_MEMORY);
        assert_null(plan);
    }
}

static void names_are_read_as_people_type_them(void **state)
{
    (void)state;
    static const struct {
        const char *typed;
        const struct algorithm *meant;
    } cases[] = {{"two_shot", &algorithm_two_shot},
                 {" Two-Shot\t", &algorithm_two_shot},
                 {"two level", &algorithm_two_level},
                 {"RING", &algorithm_ring},
                 {"Auto ", NULL},
                 {" ", NULL}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        const struct algorithm *found = &algorithm_tree;
        assert_int_equal(algorithm_find(cases[i].typed, &found), COVEY_OK);
        assert_ptr_equal(found, cases[i].meant);
    }
}

static void an_unknown_name_lists_the_real_ones(void **state)
{
    (void)state;
    static const char *const wrong[] = {"two", "rings", "ring tree", "%s%n"};
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        const struct algorithm *found = NULL;
        assert_int_equal(algorithm_find(wrong[i], &found), COVEY_ERR_ARGUMENT);
        assert_non_null(strstr(covey_last_error(), "COVEY_ALGO"));
        assert_non_null(strstr(covey_last_error(), wrong[i]));
        for (const struct algorithm *const *row = algorithms; *row; row++)
            assert_non_null(strstr(covey_last_error(), (*row)->name));
    }
}

int main(void)
{
#define VERIFY(name) \
    {#name "_passes_the_verifier", passes_the_verifier, NULL, NULL, (void *)&algorithm_##name},
    const struct CMUnitTest tests[] = {cmocka_unit_test(one_shot_crosses_hosts),
                                       cmocka_unit_test(one_shot_serves_every_collective),
                                       cmocka_unit_test(a_small_allreduce_has_no_step_to_spare),
                                       cmocka_unit_test(a_demand_that_is_too_low_is_found),
                                       cmocka_unit_test(a_builder_out_of_memory_says_so_at_the_end),
                                       cmocka_unit_test(names_are_read_as_people_type_them),
                                       cmocka_unit_test(an_unknown_name_lists_the_real_ones),
                                       ALGORITHMS(VERIFY)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
