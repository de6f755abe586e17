/* Long calls over TCP, whose batches go round their places in pinned memory several times. */
#include "cuda/gpu.h"

#define OVER_TCP MODE(2, 1, "host", "")

enum {
    LONG = SCALED(1100003, 600003)
}; /* of 8 bytes, against batches of 1 MiB or less, and a message's 4 */

static void run_long_calls(struct rank *self)
{
    for (int streamed = 1; streamed >= SCALED(0, 1); streamed--) {
        mode_use(self, streamed);
        EACH_COLLECTIVE (verb)
            RUN(self->comm, verb, .dtype = COVEY_INT64,
                .count = LONG / (verb > DO_BROADCAST ? 2 : 1),
                .in_place = verb % 2 == (unsigned)streamed, .seed = verb);
        RUN(self->comm, self->rank ? DO_RECV : DO_SEND, .dtype = COVEY_INT64, .count = 3 * LONG,
            .peer = 1 - self->rank);
    }
}

TEST(the_stream_fills_batches_while_others_travel)
{
    MODE_JOB(OVER_TCP, .body = run_long_calls, .network = "tcp");
    job_assert_logged("allreduce", "3 at a time");
    job_assert_logged("send", "3 at a time");
    job_assert_logged("recv", "3 at a time");
}

/* A sender on the host has packets of several slices, which the stage takes one by one. */
static void receive_from_the_host(struct rank *self)
{
    static const size_t counts[] = {4097, 8192, 8193, 32768, 41000, LONG};
    mode_use(self, true);
    if (self->rank == 0)
        trial_use(&host_place);
    for (size_t i = 0; i < 2 * COUNT_OF(counts); i++)
        RUN(self->comm, (size_t)self->rank == i % 2 ? DO_SEND : DO_RECV, .dtype = COVEY_INT64,
            .count = counts[i / 2], .peer = 1 - self->rank);
}

TEST(a_stage_takes_long_packets)
{
    MODE_JOB(OVER_TCP, .body = receive_from_the_host, .network = "tcp");
}

TEST(a_stage_takes_roomy_parcels)
{
    MODE_JOB(MODE(2, 1, "turns", ""), .body = receive_from_the_host, .network = "shm");
}

static void run_replays(struct rank *self)
{
    struct trial trial;
    CUstream stream = mode_use(self, true);
    trial_open(&trial, self->comm, RECIPE(DO_ALLREDUCE, .dtype = COVEY_INT64, .count = LONG));
    gpu_capture(stream);
    CHECK_OK(trial_issue(&trial));
    CUgraphExec graph = gpu_instantiate(stream);
    for (int replay = 0; replay < 3; replay++) {
        trial_refill(&trial);
        CU(cuGraphLaunch, graph, stream);
        CHECK_OK(trial_finish(&trial));
        trial_check(&trial);
    }
    CU(cuGraphExecDestroy, graph);
    trial_close(&trial);
}

TEST(a_graph_replays_all_batches)
{
    MODE_JOB(OVER_TCP, .body = run_replays, .network = "tcp");
    job_assert_logged("allreduce", "3 at a time");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_stream_fills_batches_while_others_travel),
        cmocka_unit_test(a_stage_takes_long_packets),
        shm_test(a_stage_takes_roomy_parcels),
        cmocka_unit_test(a_graph_replays_all_batches),
    };
    return JOB_MAIN(tests, argc, argv);
}
