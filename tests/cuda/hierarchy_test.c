/* Long calls across machines, where a steward passes on what lies in its staged batches. */
#include "cuda/gpu.h"

enum { LONG = SCALED(1100003, 600003) }; /* of 8 bytes, against batches of 1 MiB or less */

static void run_through_stewards(struct rank *self)
{
    static const enum verb staged[] = {DO_ALLREDUCE, DO_REDUCE, DO_BROADCAST, DO_REDUCE_SCATTERV,
                                       DO_ALLGATHERV};
    mode_use(self, true);
    for (size_t i = 0; i < COUNT_OF(staged); i++)
        RUN(self->comm, staged[i], .dtype = COVEY_INT64,
            .count = LONG / (staged[i] > DO_BROADCAST ? 4 : 1), .root = 2, .in_place = i % 2,
            .blocks = SHUFFLED, .seed = i);
}

TEST(batches_pass_through_a_hierarchy)
{
    MODE_JOB(MODE(3, 1, "host", ""), .body = run_through_stewards, .network = "ABA");
    job_assert_logged("allreduce", "between hosts");
    job_assert_logged("allreduce", "3 at a time");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(batches_pass_through_a_hierarchy)};
    return JOB_MAIN(tests, argc, argv);
}
