#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "algo/algorithm.h"
#include "plan/cache.h"
#include "unit/shapes.h"

#define RANKS 1000

static struct plan_key key(int root)
{
    return (struct plan_key){&algorithm_one_shot, CALL_GATHER, .root = root};
}

/* The last rank's plans for other roots are all of one size, and show their root. */
static size_t add(struct plan_cache *cache, int root)
{
    struct plan *plan = NULL;
    struct shape shape = on_one_host(CALL_GATHER, RANKS + 1, root);
    assert_int_equal(algorithm_plan(&algorithm_one_shot, shape, RANKS, &plan), COVEY_OK);
    size_t bytes = plan_bytes(plan);
    assert_int_equal(plan_cache_add(cache, key(root), plan), COVEY_OK);
    return bytes;
}

static bool holds(struct plan_cache *cache, int root)
{
    const struct plan *plan = plan_cache_find(cache, key(root));
    if (plan)
        assert_int_equal(plan->steps[0].peer, root);
    return plan;
}

static struct plan_cache *make(size_t most_bytes)
{
    struct plan_cache *cache = NULL;
    assert_int_equal(plan_cache_make(most_bytes, &cache), COVEY_OK);
    return cache;
}

static void finds_each_of_many_plans(void **state)
{
    (void)state;
    struct plan_cache *cache = make(PLAN_CACHE_BYTES);
    for (int root = 0; root < RANKS; root++) {
        assert_false(holds(cache, root));
        add(cache, root);
    }
    for (int root = 0; root < RANKS; root++)
        assert_true(holds(cache, root));
    plan_cache_free(cache);
}

static void every_part_of_the_key_counts(void **state)
{
    (void)state;
    struct plan_cache *cache = make(PLAN_CACHE_BYTES);
    for (int root = 0; root < RANKS; root++)
        add(cache, root);
    for (int root = 0; root < RANKS; root++) {
        assert_null(
            plan_cache_find(cache, (struct plan_key){&algorithm_tree, CALL_GATHER, .root = root}));
        assert_null(plan_cache_find(
            cache, (struct plan_key){&algorithm_one_shot, CALL_SCATTER, .root = root}));
        struct plan_key blocks = key(root), rails = key(root);
        blocks.grouping.block = rails.grouping.rails = 2;
        assert_null(plan_cache_find(cache, blocks));
        assert_null(plan_cache_find(cache, rails));
    }
    plan_cache_free(cache);
}

static void stays_in_bounds_and_keeps_what_is_used(void **state)
{
    (void)state;
    struct plan_cache *cache = make(8 * KIB);
    size_t each = add(cache, 0), held = 0;
    for (int root = 1; root < RANKS; root++) {
        add(cache, root);
        assert_true(holds(cache, 0));
    }
    for (int root = 0; root < RANKS; root++)
        held += holds(cache, root) ? each : 0;
    assert_in_range(held, 4 * KIB, 8 * KIB);
    assert_false(holds(cache, 1));
    assert_true(holds(cache, RANKS - 1));
    plan_cache_free(cache);
}

static void keeps_the_newest_however_large(void **state)
{
    (void)state;
    struct plan_cache *cache = make(1);
    add(cache, 0);
    assert_true(holds(cache, 0));
    add(cache, 1);
    assert_true(holds(cache, 1));
    assert_false(holds(cache, 0));
    plan_cache_free(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_each_of_many_plans),
        cmocka_unit_test(every_part_of_the_key_counts),
        cmocka_unit_test(stays_in_bounds_and_keeps_what_is_used),
        cmocka_unit_test(keeps_the_newest_however_large),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
