/* What a decree is to a rank that has taken its vote back. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "member/council/roll.h"

static const struct vote agree = {.stance = STANCE_VOTED, .motion = MOTION_AGREE, .value = 1};
static const struct vote shrink = {.stance = STANCE_VOTED, .motion = MOTION_SHRINK, .value = 2000};
static const struct vote lapsed = {
    .stance = STANCE_VOTED, .motion = MOTION_SHRINK, .value = 2000, .lapsed = true};
static const struct vote excluded = {.stance = STANCE_EXCLUDED};

/* To the first of two ranks, which now votes `cast`. */
static enum bearing bearing_of(struct vote first, struct vote second, struct vote cast)
{
    struct roll *decree = roll_new(0, 2);
    assert_non_null(decree);
    decree->votes[0] = first;
    decree->votes[1] = second;
    roll_sum_up(decree);
    enum bearing bearing = roll_bearing(decree, 0, &cast);
    roll_drop(decree);
    return bearing;
}

static void a_late_answer_serves_only_the_same_call(void **state)
{
    (void)state;
    assert_int_equal(bearing_of(agree, agree, agree), BEARING_ANSWER);
    assert_int_equal(bearing_of(agree, agree, shrink), BEARING_LAPSED);
    assert_int_equal(bearing_of(agree, shrink, shrink), BEARING_PAST);
    assert_int_equal(bearing_of(excluded, agree, agree), BEARING_MISSED);
}

static void a_rank_that_missed_an_answer_goes_on_only_with_its_like(void **state)
{
    (void)state;
    assert_int_equal(bearing_of(lapsed, lapsed, shrink), BEARING_ANSWER);
    assert_int_equal(bearing_of(lapsed, excluded, shrink), BEARING_ANSWER);
    assert_int_equal(bearing_of(lapsed, shrink, shrink), BEARING_MISSED);
    assert_int_equal(bearing_of(lapsed, agree, shrink), BEARING_MISSED);
    assert_int_equal(bearing_of(shrink, lapsed, shrink), BEARING_ANSWER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_late_answer_serves_only_the_same_call),
        cmocka_unit_test(a_rank_that_missed_an_answer_goes_on_only_with_its_like),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
