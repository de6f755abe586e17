/* A meeting across machines, of which one rank has too few descriptors. */
#include <stdio.h>
#include <string.h>

#include "api/descriptors.h"
#include "support/job.h"

/* The rank that is short says what to change, and the other names that rank. */
static void join_when_short(struct rank *self)
{
    const int *shortage = self->argument;
    self->config.timeout_ms = self->rank == shortage[0] ? 30000 : 2500;
    if (self->rank == shortage[0])
        use_up_descriptors(shortage[1]);
    covey_status status = covey_comm_from_address(NETWORK_IPV4 "1:29500", "sesame", self->rank, 2,
                                                  &self->config, &self->comm);
    if (status == COVEY_OK)
        status = covey_barrier(self->comm, NULL);
    limit_descriptors(200);
    if (status == COVEY_OK) {
        fprintf(stderr, "rank %d got through\n", self->rank);
    } else if (self->rank == shortage[0]) {
        CHECK_STATUS(status, COVEY_ERR_SYSTEM, "ulimit -n");
    } else {
        CHECK_STATUS(status, status, shortage[0] ? "rank 1" : "rank 0");
    }
}

TEST(too_few_descriptors_are_named_wherever_they_run_out)
{
    for (int rank = 0; rank < 2; rank++) {
        int spare = 0;
        do {
            assert_in_range(spare, 0, 20);
            JOB(2, join_when_short, (int[]){rank, spare++}, .bare = true, .network = "1+1");
        } while (!strstr(job_log(), "rank 0 got through"));
        assert_true(spare > 3);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(too_few_descriptors_are_named_wherever_they_run_out),
    };
    return JOB_MAIN(tests, argc, argv);
}
