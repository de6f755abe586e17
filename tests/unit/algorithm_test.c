/* Every algorithm passes the verifier, for every kind that it serves. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "algo/algorithm.h"
#include "unit/shapes.h"

#define MOST_RANKS 64
#define EVERY_COUNT_UP_TO 36
#define ALL_ROOTS_UP_TO 13

static bool worth_trying(struct shape shape)
{
    int ranks = shape.topo->ranks;
    if (!kind_is(shape.kind, KIND_ROOTED))
        return shape.root == 0;
    return ranks <= ALL_ROOTS_UP_TO || shape.root == 0 || shape.root == ranks / 3 ||
           shape.root == ranks - 1;
}

static int verify_kinds(const struct algorithm *algorithm, struct shape shape, const char *layout)
{
    int verified = 0;
    for (shape.kind = 0; shape.kind < CALL_KIND_END; shape.kind++) {
        bool plain = shape.grouping.block == 0 && shape.grouping.rails <= 1;
        if (!algorithm_suits(algorithm, shape) ||
            (!plain && !algorithm_is_level(algorithm, shape.kind)) ||
            shape.grouping.rails > hierarchy_most_rails(shape.kind, shape.topo) ||
            (shape.grouping.block > 1 && !kind_is(shape.kind, KIND_REDUCES)))
            continue;
        for (shape.root = 0; shape.root < shape.topo->ranks; shape.root++) {
            if (worth_trying(shape) && algorithm_verify(algorithm, shape) != COVEY_OK)
                fail_msg("%s, %s on %d ranks (%s), root %d, block %d, rails %d: %s",
                         algorithm->name, kind_name(shape.kind), shape.topo->ranks, layout,
                         shape.root, shape.grouping.block, shape.grouping.rails,
                         covey_last_error());
        }
        verified++;
    }
    return verified;
}

static int verify_groupings(const struct algorithm *algorithm, const char *layout)
{
    struct topo topo = sketched(layout);
    int verified = 0;
    for (int rails = 1; rails <= topo.least_per_host; rails++)
        verified +=
            verify_kinds(algorithm, (struct shape){.topo = &topo, .grouping.rails = rails}, layout);
    for (int block = 1; block <= topo.block && topo.most_per_host > 1; block *= 2)
        verified +=
            verify_kinds(algorithm, (struct shape){.topo = &topo, .grouping.block = block}, layout);
    topo_destroy(&topo);
    return verified;
}

static void passes_the_verifier(void **state)
{
    const struct algorithm *algorithm = *state;
    static const char *const layouts[] = {
        "1+1",    "3x1",   "4x1", "5x1",     "6x1",     "7x1",           "13x1",
        "2+2",    "2+1",   "1+4", "3+1+2",   "0,1,0,1", "0,1,2,0,1,2,2", "0,0,1,1,0,0,1,1,2,2",
        "4+4",    "4+4+3", "2x6", "3+5+4+3", "5x2",     "6x3",           "9x2",
        "8+4+8+1"};
    int verified = 0, across = 0;
    for (int ranks = 1; ranks <= MOST_RANKS; ranks++)
        if (ranks <= EVERY_COUNT_UP_TO || ranks % 16 == 0 || ranks % 7 == 0)
            verified += verify_kinds(algorithm, on_one_host(0, ranks, 0), "one host");
    for (size_t i = 0; i < LENGTH(layouts); i++)
        across += verify_groupings(algorithm, layouts[i]);
    assert_true(verified > 0);
    assert_int_equal(across == 0, algorithm->one_host);
}

static void one_shot_serves_every_collective(void **state)
{
    (void)state;
    for (int kind = 0; kind < CALL_KIND_END; kind++) {
        bool collective = !kind_is(kind, KIND_MESSAGE | KIND_MARK);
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
    struct topo topo = sketched("2+3+2");
    for (const struct algorithm *const *row = algorithms; *row; row++)
        for (enum call_kind kind = 0; kind < CALL_KIND_END; kind++) {
            struct shape shape = {.kind = kind, .topo = &topo};
            if (!algorithm_knows(*row, kind))
                continue;
            for (int rank = 0; rank < 2; rank++) {
                struct builder builder;
                builder_start(&builder, shape, rank);
                builder.failed = true;
                if (algorithm_is_level(*row, kind))
                    hierarchy_build(&builder, shape, *row);
                else
                    (*row)->build[kind](&builder,
                                        (struct team){.size = (*row)->most_ranks > 2 ? 3 : 2,
                                                      .me = rank,
                                                      .stride = 1});
                struct plan *plan = NULL;
                assert_int_equal(builder_finish(&builder, &plan), COVEY_ERR_NO_MEMORY);
                assert_null(plan);
            }
        }
    topo_destroy(&topo);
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
        assert_int_equal(algorithm_find("COVEY_ALGO", cases[i].typed, &found), COVEY_OK);
        assert_ptr_equal(found, cases[i].meant);
    }
}

static void an_unknown_name_lists_the_real_ones(void **state)
{
    (void)state;
    static const char *const wrong[] = {"two", "rings", "ring tree", "%s%n"};
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        const struct algorithm *found = NULL;
        assert_int_equal(algorithm_find("COVEY_ALGO", wrong[i], &found), COVEY_ERR_ARGUMENT);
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
    const struct CMUnitTest tests[] = {cmocka_unit_test(one_shot_serves_every_collective),
                                       cmocka_unit_test(a_small_allreduce_has_no_step_to_spare),
                                       cmocka_unit_test(a_demand_that_is_too_low_is_found),
                                       cmocka_unit_test(a_builder_out_of_memory_says_so_at_the_end),
                                       cmocka_unit_test(names_are_read_as_people_type_them),
                                       cmocka_unit_test(an_unknown_name_lists_the_real_ones),
                                       ALGORITHMS(VERIFY)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
