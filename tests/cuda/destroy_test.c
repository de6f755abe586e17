/* Destroying a communicator whose calls are still on a stream. */
#include <pthread.h>

#include "cuda/gpu.h"

#define BEYOND_GRACE_MS 1400

static void *open_late(void *gate)
{
    sleep_ms(BEYOND_GRACE_MS);
    gpu_open_gate(gate);
    return NULL;
}

/* Nothing is left to ask for the call's status, so its result must be right. */
static void leave_and_check(struct rank *self, struct trial *trial)
{
    job_leave(self);
    gpu_drain(trial->place.stream);
    trial_check(trial);
    trial_close(trial);
}

static void leave_behind_long_work(struct rank *self, bool slow)
{
    struct trial trial;
    pthread_t opener = {0};
    CUstream stream = mode_use(self, true);
    trial_open(&trial, self->comm, RECIPE(DO_ALLREDUCE, .count = 5000));
    job_meet(self);
    if (slow)
        CHECK_EQUAL(pthread_create(&opener, NULL, open_late, (void *)gpu_gate(stream)), 0);
    CHECK_OK(trial_issue(&trial));
    leave_and_check(self, &trial);
    if (slow)
        pthread_join(opener, NULL);
}

static void run_one_slow(struct rank *self)
{
    leave_behind_long_work(self, self->rank == 0);
}

static void run_all_slow(struct rank *self)
{
    leave_behind_long_work(self, true);
}

/* On the `host` path, a peer that is behind its own work gets only the second of grace. */
TEST(a_call_behind_long_work_still_ends)
{
    SHM_JOB(PROCESSES(2), .body = run_one_slow);
    SHM_JOB(PEER_PROCESSES(2), .body = run_one_slow);
    MODE_JOB(THREADS(2), .body = run_one_slow);
    MODE_JOB(MODE(2, 1, "host", "COVEY_GPU_PATH=host"), .body = run_all_slow);
}

static void run_beside_request(struct rank *self)
{
    struct trial pending, trial;
    mode_use(self, false);
    if (self->rank == 0)
        BEGIN(&pending, self->comm, DO_RECV_ANY, NONBLOCKING, .count = 9);
    mode_use(self, true);
    trial_open(&trial, self->comm, RECIPE(DO_ALLREDUCE, .count = 5000));
    job_meet(self);
    sleep_ms(self->rank ? 100 : 0);
    CHECK_OK(trial_issue(&trial));
    leave_and_check(self, &trial);
    if (self->rank == 0) {
        CHECK(trial_finish(&pending) != COVEY_OK);
        trial_close(&pending);
    }
}

TEST(a_pending_request_does_not_cut_a_call_short)
{
    SHM_JOB(PROCESSES(2), .body = run_beside_request);
    MODE_JOB(MODE(2, 1, "host", "COVEY_GPU_PATH=host" MANY_QUEUES), .body = run_beside_request);
}

static void run_abandoned(struct rank *self)
{
    struct trial trial;
    mode_use(self, true);
    if (self->rank == 0) {
        BEGIN(&trial, self->comm, DO_ALLREDUCE, .count = 5000);
        job_leave(self);
        gpu_drain(trial.place.stream);
        trial_check_bounds(&trial);
        trial_close(&trial);
    }
    job_meet(self);
}

TEST(a_call_that_no_peer_makes_is_cut_short_with_a_warning)
{
    MODE_JOB(PROCESSES(2), .body = run_abandoned);
    job_assert_logged("rank 0", "their outputs are undefined");
    MODE_JOB(MODE(2, 1, "host", "COVEY_GPU_PATH=host"), .body = run_abandoned);
    job_assert_logged("rank 0", "their outputs are undefined");
}

/* Rank 0's stream keeps passing a call that differs from the one that rank 1 is in. */
static void run_draining(struct rank *self)
{
    struct trial trial;
    CUstream stream = mode_use(self, true);
    trial_open(&trial, self->comm, RECIPE(DO_ALLREDUCE, .count = 200000));
    gpu_capture(stream);
    CHECK_OK(trial_issue(&trial));
    CUgraphExec graph = gpu_instantiate(stream);
    if (self->rank == 0)
        job_leave(self);
    job_meet(self);
    if (self->rank == 1) {
        CHECK_STATUS(TRY(self->comm, DO_BARRIER), COVEY_ERR_PEER_LOST, "has left");
        job_post(self, 0);
    }
    while (!job_posts(self, 0)) {
        for (int round = 0; round < 20; round++)
            CU(cuGraphLaunch, graph, stream);
        gpu_drain(stream);
    }
    CU(cuGraphExecDestroy, graph);
    trial_close(&trial);
}

TEST(a_stream_that_drains_is_no_mismatch)
{
    for (int round = 0; round < 3; round++)
        MODE_JOB(PROCESSES(2), .body = run_draining);
}

/* The last rank to destroy would free the memory, and so wait for a stream that waits for it. */
static void run_beside_housemate(struct rank *self)
{
    struct trial trial;
    covey_comm *old = mode_comm(self);
    mode_use(self, true);
    trial_open(&trial, self->comm, RECIPE(DO_ALLREDUCE, .count = 5000));
    job_meet(self);
    if (self->rank == 1)
        job_await(self, 0, 1);
    CHECK_OK(covey_comm_destroy(old));
    CHECK_OK(trial_issue(&trial));
    job_post(self, 0);
    trial_conclude(&trial);
}

TEST(a_destroy_does_not_wait_for_a_stream_that_waits_for_its_thread)
{
    MODE_JOB(PEER_THREADS(2), .body = run_beside_housemate);
}

/* The old communicator's memory goes with its graph. By then the stream waits behind a request,
 * which needs the very thread that would free it. */
static void run_beside_graphs_end(struct rank *self)
{
    struct trial captured, request, streamed;
    covey_comm *old = mode_comm(self);
    mode_use(self, false);
    trial_open(&request, self->comm, RECIPE(DO_ALLREDUCE, NONBLOCKING, .count = 5000));
    CUstream stream = mode_use(self, true);
    trial_open(&streamed, self->comm, RECIPE(DO_ALLREDUCE, .count = 5000, .seed = 1));
    trial_open(&captured, old, RECIPE(DO_ALLREDUCE, .count = 9));
    gpu_capture(stream);
    CHECK_OK(trial_issue(&captured));
    CUgraphExec graph = gpu_instantiate(stream);
    job_meet(self);
    CHECK_OK(covey_comm_destroy(old));
    sleep_ms(self->rank ? 200 : 0);
    CHECK_OK(trial_issue(&request));
    CHECK_OK(trial_issue(&streamed));
    CU(cuGraphExecDestroy, graph);
    trial_conclude(&request);
    trial_conclude(&streamed);
    trial_close(&captured);
}

TEST(the_end_of_an_old_graph_holds_up_no_call)
{
    MODE_JOB(MODE(2, 1, "host", "COVEY_GPU_PATH=host" MANY_QUEUES), .body = run_beside_graphs_end);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_behind_long_work_still_ends),
        cmocka_unit_test(a_pending_request_does_not_cut_a_call_short),
        cmocka_unit_test(a_call_that_no_peer_makes_is_cut_short_with_a_warning),
        cmocka_unit_test(a_stream_that_drains_is_no_mismatch),
        shm_test(a_destroy_does_not_wait_for_a_stream_that_waits_for_its_thread),
        cmocka_unit_test(the_end_of_an_old_graph_holds_up_no_call),
    };
    return JOB_MAIN(tests, argc, argv);
}
