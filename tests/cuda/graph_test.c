/* Calls that are captured, and replayed with no further call to the library. */
#include "cuda/gpu.h"

/* A rank on a CPU has no stream, and makes the call anew for each replay of the others. */
static void replay(struct trial *trials, size_t count, CUgraphExec graph, CUstream stream)
{
    for (size_t i = 0; i < count; i++)
        trial_refill(&trials[i]);
    if (stream) {
        CU(cuGraphLaunch, graph, stream);
    } else {
        CHECK_OK(covey_group_begin());
        for (size_t i = 0; i < count; i++)
            CHECK_OK(trial_issue(&trials[i]));
        CHECK_OK(covey_group_end());
    }
}

static void check_all(struct trial *trials, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        CHECK_OK(trial_finish(&trials[i]));
        trial_check(&trials[i]);
    }
}

static CUgraphExec capture(struct trial *trials, size_t count, CUstream stream, bool grouped)
{
    if (!stream)
        return NULL;
    gpu_capture(stream);
    if (grouped)
        CHECK_OK(covey_group_begin());
    for (size_t i = 0; i < count; i++)
        CHECK_OK(trial_issue(&trials[i]));
    if (grouped)
        CHECK_OK(covey_group_end());
    CUgraphExec graph = gpu_instantiate(stream);
    for (size_t i = 0; i < count; i++) {
        CHECK_OK(trial_finish(&trials[i]));
        trial_check_untouched(&trials[i]);
    }
    return graph;
}

/* Between the replays comes an ordinary call on another stream, which must keep its place. */
static void run_graph(struct rank *self, struct trial *trials, size_t count, bool grouped)
{
    CUstream stream = trials[0].place.stream;
    CUgraphExec graph = capture(trials, count, stream, grouped);
    for (int round = 0; round < 3; round++) {
        struct trial between;
        trial_open(&between, self->comm, RECIPE(DO_ALLREDUCE, .count = 50, .seed = round));
        replay(trials, count, graph, stream);
        CHECK_OK(trial_issue(&between));
        trial_conclude(&between);
        check_all(trials, count);
    }
    if (graph)
        CU(cuGraphExecDestroy, graph);
    for (size_t i = 0; i < count; i++)
        trial_close(&trials[i]);
}

static void replay_collectives(struct rank *self, CUstream stream, size_t count)
{
    struct trial trials[COLLECTIVES];
    uint64_t dice = count;
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        struct recipe recipe = sweep_draw(&dice, (enum verb)i, count, self->size);
        trial_open(&trials[i], self->comm, &recipe);
        trials[i].arguments.opts.stream = trials[i].place.stream = stream;
    }
    run_graph(self, trials, COUNT_OF(trials), false);
}

static void replay_ring(struct rank *self, CUstream stream, size_t count)
{
    struct trial trials[3];
    int next = (self->rank + 1) % self->size;
    trial_open(&trials[0], self->comm, RECIPE(DO_RECV_ANY, .count = count, .tag = 4));
    trial_open(&trials[1], self->comm, RECIPE(DO_SEND, .count = count, .peer = next, .tag = 4));
    trial_open(&trials[2], self->comm, RECIPE(DO_ALLGATHER, .count = 9));
    for (size_t i = 0; i < COUNT_OF(trials); i++)
        trials[i].arguments.opts.stream = trials[i].place.stream = stream;
    run_graph(self, trials, COUNT_OF(trials), true);
    CHECK_EQUAL(trials[0].source, (self->rank + self->size - 1) % self->size);
}

/* A factor in device memory is read at each replay. */
static void replay_scaled(struct rank *self, CUstream stream)
{
    float *values = gpu_allocate(2 * sizeof(float)), sum = 0;
    const covey_opts *opts = COVEY_OPTS(.stream = stream, .scale = &values[1]);
    gpu_capture(stream);
    CHECK_OK(covey_allreduce(self->comm, values, values, 1, COVEY_FLOAT32, COVEY_PREMUL_SUM, opts));
    CUgraphExec graph = gpu_instantiate(stream);
    for (int round = 1; round <= 3; round++) {
        gpu_copy(values, (float[]){3, (float)(round * (self->rank + 1))}, 2 * sizeof(float));
        CU(cuGraphLaunch, graph, stream);
        gpu_drain(stream);
        gpu_copy(&sum, values, sizeof sum);
        CHECK_EQUAL(sum, 3 * round * self->size * (self->size + 1) / 2);
    }
    CU(cuGraphExecDestroy, graph);
}

static void run_graphs(struct rank *self)
{
    const struct mode *mode = self->argument;
    CUstream stream = mode_use(self, true);
    mode_use(self, true); /* another, for the calls in between */
    replay_collectives(self, stream, 100);
    replay_collectives(self, stream, SCALED(150001, 20001));
    replay_ring(self, stream, 100);
    replay_ring(self, stream, 600001);
    if (!mode->on_cpu)
        replay_scaled(self, stream);
}

TEST(processes_replay)
{
    MODE_JOB(PROCESSES(3), .body = run_graphs);
}

TEST(threads_replay_their_own_graphs)
{
    MODE_JOB(MODE(2, 2, "meet", MANY_QUEUES), .body = run_graphs);
    SHM_LOGGED("reduce", "in one kernel");
}

TEST(one_rank_replays)
{
    MODE_JOB(THREADS(1), .body = run_graphs);
}

TEST(peers_replay)
{
    MODE_JOB(PEER_PROCESSES(2), .body = run_graphs);
}

TEST(replays_pair_with_calls_on_the_host)
{
    MODE_JOB(WITH_A_CPU(3), .body = run_graphs);
    MODE_JOB(MODE(2, 1, "host", "COVEY_GPU_PATH=host"), .body = run_graphs);
}

static void run_outliving(struct rank *self)
{
    struct trial trials[2];
    CUstream stream = mode_use(self, true);
    trial_open(&trials[0], self->comm, RECIPE(DO_ALLREDUCE, .count = 3000));
    trial_open(&trials[1], self->comm, RECIPE(DO_RECV, .count = 3000, .peer = 1 - self->rank));
    CUgraphExec graph = capture(trials, 2, stream, false);
    job_leave(self);
    job_meet(self);
    for (int round = 0; round < 2; round++)
        CU(cuGraphLaunch, graph, stream);
    gpu_drain(stream);
    CU(cuGraphExecDestroy, graph);
    for (int i = 0; i < 2; i++) {
        trial_check_bounds(&trials[i]);
        trial_close(&trials[i]);
    }
    sleep_ms(50);
}

TEST(a_graph_outlives_its_communicator)
{
    MODE_JOB(PROCESSES(2), .body = run_outliving);
    MODE_JOB(MODE(2, 2, "meet", MANY_QUEUES), .body = run_outliving);
}

static void run_exit(struct rank *self)
{
    static struct trial trials[2];
    CUstream stream = mode_use(self, true);
    trial_open(&trials[0], self->comm, RECIPE(DO_ALLREDUCE, .count = 3000));
    trial_open(&trials[1], self->comm,
               RECIPE(self->rank ? DO_RECV : DO_SEND, .count = 3000, .peer = 1 - self->rank));
    static CUgraphExec volatile graph; /* within sight of a leak checker */
    graph = capture(trials, 2, stream, false);
    replay(trials, 2, graph, stream);
    check_all(trials, 2);
    self->comm = NULL;
}

TEST(a_process_exits_with_graph_and_communicator_alive)
{
    MODE_JOB(PROCESSES(2), .body = run_exit);
}

static void run_pageable(struct rank *self)
{
    float value = 1;
    CUstream stream = mode_use(self, true);
    gpu_capture(stream);
    CHECK_STATUS(covey_allreduce(self->comm, &value, &value, 1, COVEY_FLOAT32, COVEY_SUM,
                                 COVEY_OPTS(.stream = stream)),
                 COVEY_ERR_ARGUMENT, "captured", "pinned memory");
    CU(cuGraphExecDestroy, gpu_instantiate(stream));
    RUN(self->comm, DO_ALLREDUCE, .count = 10);
}

TEST(pageable_memory_cannot_be_captured)
{
    MODE_JOB(THREADS(2), .body = run_pageable);
}

/* The collective takes the one object. The message needs one for its stream and one for itself.
 */
static void run_out_of_objects(struct rank *self)
{
    if (!gpu_is_standin())
        check_skip("only the stand-in refuses on cue");
    CUstream stream = mode_use(self, true);
    const covey_opts *opts = COVEY_OPTS(.stream = stream);
    float *values = gpu_allocate(2 * sizeof(float));
    if (self->rank == 0) {
        gpu_capture(stream);
        CHECK_OK(covey_group_begin());
        CHECK_OK(covey_allreduce(self->comm, values, values, 1, COVEY_FLOAT32, COVEY_SUM, opts));
        CHECK_OK(covey_send(self->comm, values + 1, 1, COVEY_FLOAT32, 1, 0, opts));
        CHECK_OK(covey_group_end());
        CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_NO_MEMORY, "cuUserObjectCreate");
        CUgraphExec graph = gpu_instantiate(stream);
        CU(cuGraphLaunch, graph, stream);
        gpu_drain(stream);
        CU(cuGraphExecDestroy, graph);
    }
    job_meet(self);
}

TEST(a_graph_that_cannot_keep_a_message_fails_and_still_drains)
{
    MODE_JOB(MODE(2, 1, "turns", "STANDIN_USER_OBJECTS=1"), .body = run_out_of_objects,
             .hard_timeout_s = SCALED(20, 100));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_rank_replays),
        cmocka_unit_test(processes_replay),
        cmocka_unit_test(threads_replay_their_own_graphs),
        shm_test(peers_replay),
        cmocka_unit_test(replays_pair_with_calls_on_the_host),
        cmocka_unit_test(a_graph_outlives_its_communicator),
        cmocka_unit_test(a_process_exits_with_graph_and_communicator_alive),
        shm_test(pageable_memory_cannot_be_captured),
        shm_test(a_graph_that_cannot_keep_a_message_fails_and_still_drains),
    };
    return JOB_MAIN(tests, argc, argv);
}
