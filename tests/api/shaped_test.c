/* Boxes and counted rows of a window, on host memory. */
#include "support/shaped_suite.h"

typedef void suite_fn(covey_comm *comm, const struct place *place);

static void run(struct rank *self)
{
    (*(suite_fn *const *)self->argument)(self->comm, &host_place);
}

#define SUITE(size, body, ...) JOB(size, run, &(suite_fn *){body}, __VA_ARGS__)

TEST(boxes_are_copied_or_reduced)
{
    SUITE(1, shaped_boxes, 1);
    SUITE(3, shaped_boxes, 1);
    SUITE(2, shaped_tall_box, ALL_THREADS);
}

TEST(bad_shapes_are_refused)
{
    SUITE(2, shaped_refusals, 1);
}

TEST(rows_go_by_their_counts)
{
    SUITE(1, shaped_rows, 1);
    SUITE(2, shaped_rows, ALL_THREADS);
    SUITE(5, shaped_rows, 1);
}

TEST(too_many_rows_fail_all_ranks)
{
    SUITE(3, shaped_too_many_rows, 1);
}

TEST(no_row_lands_unless_all_ranks_agree)
{
    SUITE(2, shaped_disagreements, ALL_THREADS);
    SUITE(5, shaped_disagreements, 1);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(boxes_are_copied_or_reduced),
        cmocka_unit_test(bad_shapes_are_refused),
        cmocka_unit_test(rows_go_by_their_counts),
        cmocka_unit_test(too_many_rows_fail_all_ranks),
        cmocka_unit_test(no_row_lands_unless_all_ranks_agree),
    };
    return JOB_MAIN(tests, argc, argv);
}
