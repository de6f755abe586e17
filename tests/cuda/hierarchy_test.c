/* Long calls across machines, where a steward passes on what lies in its staged batches. */
#include "cuda/gpu.h"
#include "support/narrow_suite.h"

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

static void narrow_on_both(struct rank *self)
{
    covey_comm *on_cpus;
    struct place place = gpu_place(ON_DEVICE, gpu_stream());
    CHECK_OK(covey_comm_split(self->comm, 0, 0, COVEY_CONFIG(.device = COVEY_HOST), &on_cpus));
    for (int verb = NARROW_ALLREDUCE; verb <= NARROW_REDUCE_SCATTER; verb++) {
        struct narrow_call call = narrow_case(2 * NARROW_VERBS + verb, verb ? 100001 : 600001);
        CHECK_EQUAL(narrow_digest(self->comm, &place, call),
                    narrow_digest(on_cpus, &host_place, call));
    }
    job_meet(self);
    CHECK_OK(covey_comm_destroy(on_cpus));
}

TEST(a_narrow_wire_gives_the_bits_that_cpus_get)
{
    MODE_JOB(MODE(4, 1, "host", ""), .body = narrow_on_both, .network = "ABCA");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(batches_pass_through_a_hierarchy),
        cmocka_unit_test(a_narrow_wire_gives_the_bits_that_cpus_get),
    };
    return JOB_MAIN(tests, argc, argv);
}
