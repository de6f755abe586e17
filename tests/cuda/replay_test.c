/* A replay keeps its place among calls that have been made but have yet to run. */
#include "cuda/gpu.h"

static CUgraphExec capture(struct trial *trial)
{
    gpu_capture(trial->place.stream);
    CHECK_OK(trial_issue(trial));
    return gpu_instantiate(trial->place.stream);
}

/* The two calls look alike, and on rank 0 the first cannot start for a while. */
static void run_after_request(struct rank *self)
{
    struct trial first, replayed;
    CUstream stream = mode_use(self, true);
    trial_open(&replayed, self->comm, RECIPE(DO_ALLREDUCE, .count = 50, .seed = 1));
    mode_use(self, false);
    trial_open(&first, self->comm, RECIPE(DO_ALLREDUCE, NONBLOCKING, .count = 50, .seed = 2));
    CUgraphExec graph = capture(&replayed);
    job_meet(self);
    volatile uint32_t *gate = self->rank == 0 ? gpu_gate(CU_STREAM_LEGACY) : NULL;
    sleep_ms(gate ? 0 : 100);
    CHECK_OK(trial_issue(&first));
    sleep_ms(gate ? 0 : 100);
    CU(cuGraphLaunch, graph, stream);
    if (gate) {
        sleep_ms(300);
        gpu_open_gate(gate);
    }
    trial_conclude(&first);
    trial_conclude(&replayed);
    CU(cuGraphExecDestroy, graph);
}

TEST(a_replay_follows_a_request_on_the_host_path)
{
    MODE_JOB(MODE(2, 1, "host", "COVEY_GPU_PATH=host"), .body = run_after_request);
}

TEST(a_replay_follows_a_request_between_flags)
{
    MODE_JOB(PROCESSES(2), .body = run_after_request);
    MODE_JOB(PEER_PROCESSES(2), .body = run_after_request);
}

TEST(a_replay_follows_a_request_among_threads)
{
    MODE_JOB(MODE(2, 2, "meet", MANY_QUEUES), .body = run_after_request);
}

/* When the replay starts, a later collective is queued, and behind it two messages that wait. */
static void run_before_messages(struct rank *self)
{
    struct trial replayed, later, messages[2];
    struct recipe message = {self->rank ? DO_RECV : DO_SEND, .count = 9, .peer = 1 - self->rank};
    CUstream stream = mode_use(self, true);
    trial_open(&replayed, self->comm, RECIPE(DO_ALLREDUCE, .count = 50));
    trial_open(&later, self->comm, RECIPE(DO_ALLGATHER, .count = 9));
    CUstream aside = mode_use(self, true);
    trial_open(&messages[0], self->comm, &message);
    gpu_use(PAGEABLE, NULL);
    message.manner = NONBLOCKING;
    trial_open(&messages[1], self->comm, &message);
    CUgraphExec graph = capture(&replayed);

    volatile uint32_t *gates[] = {gpu_gate(stream), gpu_gate(aside)};
    CU(cuGraphLaunch, graph, stream);
    CHECK_OK(trial_issue(&later));
    for (int i = 0; i < 2; i++)
        CHECK_OK(trial_issue(&messages[i]));
    for (int i = 0; i < 2; i++) {
        gpu_open_gate(gates[i]);
        sleep_ms(100);
    }
    trial_conclude(&replayed);
    trial_conclude(&later);
    for (int i = 0; i < 2; i++)
        trial_conclude(&messages[i]);
    CU(cuGraphExecDestroy, graph);
}

TEST(a_replay_goes_before_later_calls_whatever_messages_wait)
{
    MODE_JOB(MODE(2, 1, "host", "COVEY_GPU_PATH=host" MANY_QUEUES), .body = run_before_messages);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_replay_follows_a_request_on_the_host_path),
        shm_test(a_replay_follows_a_request_between_flags),
        cmocka_unit_test(a_replay_follows_a_request_among_threads),
        cmocka_unit_test(a_replay_goes_before_later_calls_whatever_messages_wait),
    };
    return JOB_MAIN(tests, argc, argv);
}
