/* Whatever goes wrong ends in an error that says why, and in a drained stream on a working GPU. */
#include <signal.h>
#include <unistd.h>

#include "cuda/gpu.h"

/* Over TCP, a rank is named only if the others have had the time to ask and to answer. */
#define BRIEF_MS (job_network_has_tcp() ? 500 : 200)

/* Rank 0 makes one call and the others another. A rank that only sends learns of it later. */
static void expect_mismatch(struct rank *self, const struct recipe *first,
                            const struct recipe *others)
{
    covey_comm *comm = mode_comm(self);
    covey_status status = trial_try(comm, self->rank == 0 ? first : others);
    if (status == COVEY_OK)
        status = TRY(comm, DO_BARRIER);
    CHECK_STATUS(status, COVEY_ERR_MISMATCH, "do not match");
    job_meet(self);
    CHECK_OK(covey_comm_destroy(comm));
    job_meet(self);
}

static void run_mismatches(struct rank *self)
{
    for (int streamed = 0; streamed < 2; streamed++) {
        mode_use(self, streamed);
        expect_mismatch(self, RECIPE(DO_ALLREDUCE, .count = 100),
                        RECIPE(DO_ALLREDUCE, .count = 700001));
        expect_mismatch(self, RECIPE(DO_ALLGATHER, .count = 100, .dtype = COVEY_INT32),
                        RECIPE(DO_ALLGATHER, .count = 100));
        expect_mismatch(self, RECIPE(DO_ALLREDUCE, .count = 100, .op = COVEY_MAX),
                        RECIPE(DO_ALLREDUCE, .count = 100));
    }
    expect_mismatch(self, RECIPE(DO_BROADCAST, .count = 5, .root = 1),
                    RECIPE(DO_BROADCAST, .count = 5));
    expect_mismatch(self, RECIPE(DO_ALLREDUCE), RECIPE(DO_ALLREDUCE, .count = 5));
    expect_mismatch(self, RECIPE(DO_ALLTOALLV, .count = 50, .blocks = EQUAL),
                    RECIPE(DO_ALLTOALLV, .count = 51, .blocks = EQUAL));
    RUN(self->comm, DO_ALLREDUCE, .count = 100);
}

/* The two lists have the same largest count and the same digest, so only the blocks differ. */
static void run_colliding_counts(struct rank *self)
{
    static const size_t lists[2][3] = {{16, 339, 900}, {52, 701, 900}};
    const size_t *counts = lists[self->rank > 0];
    float *in = gpu_allocate(2000 * sizeof(float)), *out = gpu_allocate(2000 * sizeof(float));
    covey_comm *comm = mode_comm(self);
    CHECK_STATUS(covey_allgatherv(comm, in, out, counts, NULL, COVEY_FLOAT32, NULL),
                 COVEY_ERR_MISMATCH, "e3c51a51");
    job_meet(self);
    CHECK_OK(covey_comm_destroy(comm));
}

TEST(uneven_counts_differ_but_their_digests_do_not)
{
    MODE_JOB(PROCESSES(3), .body = run_colliding_counts);
    MODE_JOB(THREADS(3), .body = run_colliding_counts);
    SHM_JOB(PEER_PROCESSES(3), .body = run_colliding_counts);
    MODE_JOB(WITH_A_CPU(3), .body = run_colliding_counts);
}

/* Each only sends, so the call that stalls is a later one, on which they agree. */
static void run_two_roots(struct rank *self)
{
    mode_use(self, true);
    covey_status status = TRY(self->comm, DO_BROADCAST, .count = 5, .root = self->rank);
    if (status == COVEY_OK)
        status = TRY(self->comm, DO_ALLREDUCE, .count = 5, .timeout_ms = 5000);
    CHECK_STATUS(status, COVEY_ERR_MISMATCH, "broadcast #1");
    job_meet(self);
}

TEST(two_ranks_that_only_send_find_out)
{
    MODE_JOB(PROCESSES(2), .body = run_two_roots);
    SHM_JOB(PEER_PROCESSES(2), .body = run_two_roots);
}

/* Rank 0 stays away from a call that the others make. */
static void expect_timeout(struct rank *self, const struct recipe *recipe, bool captured)
{
    covey_comm *comm = mode_comm(self);
    struct trial trial;
    trial_open(&trial, comm, recipe);
    CUstream stream = trial.place.stream;
    job_meet(self);
    if (self->rank != 0 && captured && stream) {
        gpu_capture(stream);
        CHECK_OK(trial_issue(&trial));
        CUgraphExec graph = gpu_instantiate(stream);
        void *spare = gpu_allocate(1 << 22);
        for (int round = 0; round < 3; round++)
            CU(cuGraphLaunch, graph, stream);
        CU(cuMemFree, (CUdeviceptr)spare); /* stays in the driver until the stream has drained */
        CHECK_STATUS(trial_finish(&trial), COVEY_ERR_TIMEOUT, "timed out", "rank 0 (pid");
        CU(cuGraphExecDestroy, graph);
    } else if (self->rank != 0) {
        CHECK_STATUS(trial_attempt(&trial), COVEY_ERR_TIMEOUT, "timed out", "rank 0 (pid");
    }
    job_meet(self);
    trial_check_bounds(&trial);
    trial_close(&trial);
    CHECK_OK(covey_comm_destroy(comm));
    job_meet(self);
}

static void run_absences(struct rank *self)
{
    mode_use(self, true);
    for (int captured = 0; captured < 2; captured++) {
        expect_timeout(self, RECIPE(DO_ALLREDUCE, .count = 9000, .timeout_ms = BRIEF_MS), captured);
        expect_timeout(self, RECIPE(DO_RECV, .count = 700001, .timeout_ms = BRIEF_MS), captured);
    }
    mode_use(self, false);
    expect_timeout(self, RECIPE(DO_ALLTOALL, NONBLOCKING, .count = 9, .timeout_ms = BRIEF_MS),
                   false);
    RUN(self->comm, DO_ALLREDUCE, .count = 100);
}

/* A rank that leaves fails only the calls that it did not make, and its own pending requests. */
static void run_leaves(struct rank *self)
{
    covey_comm *comm = mode_comm(self);
    mode_use(self, true);
    RUN(comm, DO_ALLREDUCE, .count = 9);
    if (self->rank != 0)
        sleep_ms(100);
    RUN(comm, DO_BROADCAST, .count = 5000);
    if (self->rank != 0)
        CHECK_STATUS(TRY(comm, DO_ALLREDUCE, .count = 9), COVEY_ERR_PEER_LOST, "has left");
    CHECK_OK(covey_comm_destroy(comm));
    job_meet(self);

    struct trial pending[2];
    comm = mode_comm(self);
    mode_use(self, false);
    if (self->rank == 1) {
        BEGIN(&pending[0], comm, DO_RECV, NONBLOCKING, .count = 9);
        BEGIN(&pending[1], comm, DO_ALLREDUCE, NONBLOCKING, .count = 9);
        CHECK_OK(covey_comm_destroy(comm));
        for (int i = 0; i < 2; i++) {
            CHECK_STATUS(trial_finish(&pending[i]), COVEY_ERR_STALE);
            trial_close(&pending[i]);
        }
    }
    job_meet(self);
    if (self->rank != 1)
        CHECK_OK(covey_comm_destroy(comm));
}

/* A kernel reads the word: that of a one-rank allreduce, whose input it is. */
static void run_status_word(struct rank *self)
{
    covey_comm *comm = mode_comm(self), *alone;
    const volatile uint32_t *word;
    CUstream stream = gpu_stream();
    uint32_t *seen = gpu_allocate(64), status = 0;
    CHECK_OK(
        covey_comm_split(self->comm, self->rank, 0, COVEY_CONFIG(.device = COVEY_CUDA(0)), &alone));
    CHECK_OK(covey_comm_status_word(comm, &word));
    gpu_capture(stream);
    CHECK_OK(covey_allreduce(alone, (const void *)word, seen, 1, COVEY_UINT32, COVEY_MAX,
                             COVEY_OPTS(.stream = stream)));
    CUgraphExec graph = gpu_instantiate(stream);
    job_meet(self);
    covey_allreduce(comm, seen + 4, seen + 4, 1 + !self->rank, COVEY_UINT32, COVEY_MAX,
                    COVEY_OPTS(.stream = stream));
    CU(cuGraphLaunch, graph, stream);
    gpu_drain(stream);
    gpu_copy(&status, seen, sizeof status);
    CHECK_EQUAL(status, COVEY_ERR_MISMATCH);
    CHECK_EQUAL(__atomic_load_n(word, __ATOMIC_ACQUIRE), COVEY_ERR_MISMATCH);
    job_meet(self);
    CU(cuGraphExecDestroy, graph);
    CHECK_OK(covey_comm_destroy(alone));
    CHECK_OK(covey_comm_destroy(comm));
}

/* A refused call takes its number, so a rank cannot add its next input to the others' last. */
static void run_refusal(struct rank *self)
{
    covey_comm *comm = mode_comm(self);
    mode_use(self, true);
    if (self->rank == 0)
        CHECK_STATUS(covey_allreduce(comm, NULL, NULL, 9, COVEY_FLOAT32, COVEY_SUM, NULL),
                     COVEY_ERR_ARGUMENT);
    CHECK_STATUS(TRY(comm, DO_ALLREDUCE, .count = 9), COVEY_ERR_MISMATCH);
    job_meet(self);
    CHECK_OK(covey_comm_destroy(comm));
}

static void run_failures(struct rank *self)
{
    run_mismatches(self);
    run_absences(self);
    run_leaves(self);
    job_meet(self);
    run_refusal(self);
    job_meet(self);
    run_status_word(self);
}

TEST(processes_fail_cleanly)
{
    MODE_JOB(PROCESSES(3), .body = run_failures);
}

TEST(threads_fail_cleanly)
{
    MODE_JOB(MODE(2, 2, "meet", MANY_QUEUES), .body = run_failures);
}

TEST(peers_fail_cleanly)
{
    MODE_JOB(PEER_PROCESSES(2), .body = run_failures);
}

TEST(cpus_and_gpus_fail_cleanly)
{
    MODE_JOB(WITH_A_CPU(2), .body = run_failures);
}

/* Rank 0's stream goes on to a broadcast, as it would with what it had failed to receive. */
static void run_after_failed_message(struct rank *self)
{
    for (int round = 0; round < 3; round++) {
        struct trial trials[2];
        covey_comm *comm = mode_comm(self);
        mode_use(self, self->rank == 0);
        trial_open(&trials[0], comm,
                   RECIPE(DO_RECV, .count = 9, .peer = 1, .timeout_ms = BRIEF_MS));
        trial_open(&trials[1], comm, RECIPE(DO_BROADCAST, .count = 9));
        job_meet(self);
        if (self->rank == 0)
            CHECK_OK(trial_issue(&trials[0]));
        CHECK_STATUS(trial_attempt(&trials[1]), COVEY_ERR_TIMEOUT, "recv");
        job_meet(self);
        for (int i = 0; i < 2; i++)
            trial_close(&trials[i]);
        CHECK_OK(covey_comm_destroy(comm));
    }
}

/* The same, with a graph that was captured before the communicator had seen any message. */
static void run_replay_after_failed_message(struct rank *self)
{
    struct trial receive, broadcast;
    CUstream stream = mode_use(self, self->rank == 0);
    trial_open(&broadcast, self->comm, RECIPE(DO_BROADCAST, .count = 9));
    trial_open(&receive, self->comm,
               RECIPE(DO_RECV, .count = 9, .peer = 1, .timeout_ms = BRIEF_MS));
    if (self->rank == 0) {
        gpu_capture(stream);
        CHECK_OK(trial_issue(&broadcast));
        CUgraphExec graph = gpu_instantiate(stream);
        CHECK_OK(trial_issue(&receive));
        CU(cuGraphLaunch, graph, stream);
        gpu_drain(stream);
        CU(cuGraphExecDestroy, graph);
    } else {
        CHECK_STATUS(trial_attempt(&broadcast), COVEY_ERR_TIMEOUT, "recv");
    }
    job_meet(self);
    trial_close(&receive);
    trial_close(&broadcast);
}

TEST(a_failed_rank_passes_on_nothing)
{
    MODE_JOB(PEER_PROCESSES(2), .body = run_replay_after_failed_message);
    MODE_JOB(PROCESSES(2), .body = run_after_failed_message);
    SHM_JOB(PEER_PROCESSES(2), .body = run_after_failed_message);
}

/* The survivor is in a replay, which the dead rank has run before. */
static void run_death(struct rank *self)
{
    struct trial trial;
    covey_comm *alone;
    CUstream stream = mode_use(self, true);
    CHECK_OK(covey_comm_split(self->comm, self->rank, 0, NULL, &alone));
    trial_open(&trial, self->comm, RECIPE(DO_ALLREDUCE, .count = 1000001));
    gpu_capture(stream);
    CHECK_OK(trial_issue(&trial));
    CUgraphExec graph = gpu_instantiate(stream);
    CU(cuGraphLaunch, graph, stream);
    CHECK_OK(trial_finish(&trial));
    job_meet(self);
    if (self->rank == 1)
        raise(SIGKILL);
    for (int round = 0; round < 3; round++)
        CU(cuGraphLaunch, graph, stream);
    CHECK_STATUS(trial_finish(&trial), COVEY_ERR_PEER_LOST, "rank 1 (pid", "has died");
    trial_check_bounds(&trial);
    trial_close(&trial);
    CU(cuGraphExecDestroy, graph);
    RUN(alone, DO_ALLREDUCE, .count = 9);
    CHECK_OK(covey_comm_destroy(alone));
}

TEST(a_rank_dies)
{
    MODE_JOB(PROCESSES(2), .body = run_death, .killed = 2);
    SHM_JOB(PEER_PROCESSES(2), .body = run_death, .killed = 2);
}

static void run_freeze(struct rank *self)
{
    int32_t pids[2], pid = getpid();
    CHECK_OK(covey_allgather(self->comm, &pid, pids, 1, COVEY_INT32, NULL));
    mode_use(self, true);
    RUN(self->comm, DO_ALLREDUCE, .count = 9000);
    job_meet(self);
    if (self->rank == 1)
        raise(SIGSTOP);
    CHECK_STATUS(TRY(self->comm, DO_ALLREDUCE, .count = 9000), COVEY_ERR_PEER_LOST, "rank 1 (pid",
                 "has been silent for 1 s");
    CHECK_EQUAL(kill(pids[1], SIGKILL), 0);
}

TEST(a_rank_falls_silent)
{
    MODE_JOB(PROCESSES(2), .body = run_freeze, .killed = 2, .env = "COVEY_SILENCE=1s");
}

enum { LONG_BYTES = 24 << 20, REFUSAL_ROUNDS = 3 };

/* The gate holds the stream back until all is enqueued, so every wait before the refused launch is
 * still to come. Among threads it would hold the call too. What succeeds must have the right bytes.
 */
static void refuse_a_launch(struct rank *self, bool is_message)
{
    if (!gpu_is_standin())
        check_skip("only the stand-in refuses on cue");
    CUstream stream = mode_use(self, true);
    const struct mode *mode = self->argument;
    const covey_opts *opts = COVEY_OPTS(.stream = stream);
    uint8_t *bytes = stream ? gpu_allocate(LONG_BYTES) : gpu_allocate_pinned(LONG_BYTES);
    covey_status status = COVEY_OK;
    for (int round = 1; round <= REFUSAL_ROUNDS && status == COVEY_OK; round++) {
        volatile uint32_t *gate = stream && mode->threads == 1 ? gpu_gate(stream) : NULL;
        if (self->rank == 1)
            gpu_fill(bytes, round, LONG_BYTES, stream);
        if (!is_message)
            status = covey_broadcast(self->comm, bytes, bytes, LONG_BYTES, COVEY_UINT8, 1, opts);
        else if (self->rank == 1)
            status = covey_send(self->comm, bytes, LONG_BYTES, COVEY_UINT8, 0, 0, opts);
        else
            status = covey_recv(self->comm, bytes, LONG_BYTES, COVEY_UINT8, 1, 0, opts);
        if (gate)
            gpu_open_gate(gate);
        if (stream) {
            gpu_drain(stream);
            status = covey_comm_status(self->comm);
        }
        for (size_t at = 0; status == COVEY_OK && at < LONG_BYTES; at += 1 << 19)
            CHECK_EQUAL(gpu_byte(bytes + at), round);
        if (status == COVEY_OK)
            status = covey_barrier(self->comm, NULL);
    }
    CHECK_STATUS(status, COVEY_ERR_NO_MEMORY, "cuLaunchKernel");
    job_meet(self);
}

static void run_refused_message(struct rank *self)
{
    refuse_a_launch(self, true);
}

static void run_refused_broadcast(struct rank *self)
{
    refuse_a_launch(self, false);
}

TEST(a_refused_launch_fails_the_call_and_the_stream_drains)
{
    static const char *const refusals[] = {"STANDIN_REFUSED_LAUNCH=1", "STANDIN_REFUSED_LAUNCH=3"};
    for (size_t i = 0; i < 2; i++) {
        MODE_JOB(PROCESSES(2), .body = run_refused_message, .env = refusals[i]);
        MODE_JOB(WITH_A_CPU(2), .body = run_refused_broadcast, .env = refusals[i]);
        SHM_JOB(WITH_A_CPU(2), .body = run_refused_message, .env = refusals[i]);
        SHM_JOB(THREADS(2), .body = run_refused_message, .env = refusals[i]);
        SHM_JOB(THREADS(2), .body = run_refused_broadcast, .env = refusals[i]);
        SHM_JOB(PROCESSES(2), .body = run_refused_broadcast, .env = refusals[i]);
        SHM_JOB(PEER_PROCESSES(2), .body = run_refused_broadcast, .env = refusals[i]);
    }
}

static void run_without_gpu(struct rank *self)
{
    covey_comm *comm = NULL;
    self->config.device = self->rank ? COVEY_CUDA(200) : COVEY_HOST;
    covey_status status = covey_comm_from_id(&self->id, self->rank, 2, &self->config, &comm);
    CHECK(status == COVEY_ERR_UNSUPPORTED || status == COVEY_ERR_ARGUMENT);
    CHECK_STATUS(status, status, "rank 1 cannot use cuda:200");
    CHECK(!comm);
}

TEST(every_rank_learns_of_a_missing_gpu)
{
    JOB(.size = 2, .bare = true, .body = run_without_gpu);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(processes_fail_cleanly),
        cmocka_unit_test(threads_fail_cleanly),
        cmocka_unit_test(peers_fail_cleanly),
        cmocka_unit_test(cpus_and_gpus_fail_cleanly),
        cmocka_unit_test(uneven_counts_differ_but_their_digests_do_not),
        cmocka_unit_test(two_ranks_that_only_send_find_out),
        cmocka_unit_test(a_failed_rank_passes_on_nothing),
        cmocka_unit_test(a_rank_dies),
        cmocka_unit_test(a_rank_falls_silent),
        cmocka_unit_test(a_refused_launch_fails_the_call_and_the_stream_drains),
        cmocka_unit_test(every_rank_learns_of_a_missing_gpu),
    };
    return JOB_MAIN(tests, argc, argv);
}
