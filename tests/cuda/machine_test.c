/* Ranks and their machine: its GPUs and their memory, threads, descriptors and forks. A machine
 * with a single GPU cannot show all of that, but the stand-in can. */
#include <glob.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cuda/gpu.h"

static void run_small(struct rank *self)
{
    for (int streamed = 0; streamed < 2; streamed++) {
        mode_use(self, streamed);
        sweep_small(self->comm);
    }
}

TEST(a_gpu_each)
{
    MODE_JOB(MODE(2, 1, "peer", "", .gpus = 2), .body = run_small);
    MODE_JOB(MODE(2, 2, "peer", MANY_QUEUES, .gpus = 2), .body = run_small);
}

static void run_on_other_gpu(struct rank *self)
{
    gpu_start(1);
    gpu_use(ON_DEVICE, NULL);
    sweep_small(self->comm);
}

TEST(buffers_on_another_gpu)
{
    MODE_JOB(PROCESSES(2), .body = run_on_other_gpu);
    job_assert_logged("works on copies", "other memory");
}

static void run_without_ipc(struct rank *self)
{
    if (!gpu_is_standin())
        check_skip("only the stand-in can refuse to share memory");
    mode_use(self, true);
    RUN(self->comm, DO_ALLREDUCE, .count = 1000);
}

TEST(a_failed_trial_falls_back_to_the_host)
{
    MODE_JOB(MODE(2, 1, "host", "STANDIN_NO_IPC=1"), .body = run_without_ipc);
    job_assert_logged("travel through the host", "cuIpcOpenMemHandle failed");
}

static void skip_on_a_gpu(UNUSED struct rank *self)
{
    if (!gpu_is_standin())
        check_skip("so many processes would take too much of one GPU");
}

static void run_each_once(struct rank *self)
{
    mode_use(self, true);
    EACH_COLLECTIVE (verb)
        RUN(self->comm, verb, .count = 1031, .root = verb % 2 * (self->size - 1), .seed = verb);
    RUN(self->comm, DO_ALLREDUCE, .dtype = COVEY_BFLOAT16, .op = COVEY_PREMUL_SUM, .count = 1031);
}

TEST(scripts_hold_the_most_ranks)
{
    MODE_JOB(THREADS(1), .body = skip_on_a_gpu);
    MODE_JOB(PROCESSES(32), .body = run_each_once);
    MODE_JOB(MODE(32, 1, "turns", "COVEY_ALGO=two_shot"), .body = run_each_once);
    MODE_JOB(PEER_PROCESSES(32), .body = run_each_once);
}

static size_t held_bytes(void)
{
    size_t free, total;
    CU(cuMemGetInfo, &free, &total);
    return total - free;
}

static void run_lives(struct rank *self)
{
    if (!gpu_is_standin())
        check_skip("only the stand-in tells one process's memory from the others'");
    mode_use(self, true);
    size_t before = 0;
    for (int life = 0; life < 10; life++) {
        covey_comm *comm = mode_comm(self);
        RUN(comm, DO_ALLTOALLV, NONBLOCKING, .count = 9);
        sweep_ring(comm, 9);
        CHECK_OK(covey_comm_destroy(comm));
        job_meet(self);
        before = life ? before : held_bytes();
        CHECK_EQUAL(held_bytes(), before);
        job_meet(self);
    }
}

TEST(destroying_frees_the_gpus_memory)
{
    MODE_JOB(PROCESSES(2), .body = run_lives);
    MODE_JOB(THREADS(2), .body = run_lives);
}

static size_t count_paths(const char *pattern)
{
    glob_t found;
    CHECK_EQUAL(glob(pattern, 0, NULL, &found), 0);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

/* A graph outlives each communicator, so the library's own thread does the freeing. */
static void live_with_graph(struct rank *self, CUstream stream)
{
    struct trial trial;
    covey_comm *comm = mode_comm(self);
    trial_open(&trial, comm, RECIPE(DO_ALLREDUCE, .count = 9));
    gpu_capture(stream);
    CHECK_OK(trial_issue(&trial));
    CUgraphExec graph = gpu_instantiate(stream);
    CU(cuGraphLaunch, graph, stream);
    trial_conclude(&trial);
    sweep_ring(comm, 9);
    CHECK_OK(covey_comm_destroy(comm));
    CU(cuGraphExecDestroy, graph);
}

static size_t count_holdings(void)
{
    return count_paths("/proc/self/fd/*") + count_paths("/proc/self/task/*");
}

static void run_many_lives(struct rank *self)
{
    enum { LIVES = 30, DRIVERS_OWN = 8 }; /* the driver starts some threads on first need */
    CUstream stream = mode_use(self, true);
    live_with_graph(self, stream);
    size_t before = count_holdings();
    for (int life = 0; life < LIVES; life++)
        live_with_graph(self, stream);
    for (int64_t start = now_ms(); count_holdings() > before + DRIVERS_OWN; sleep_ms(10))
        CHECK(now_ms() - start < 5000);
}

TEST(destroying_leaves_no_thread_or_descriptor)
{
    MODE_JOB(PROCESSES(2), .body = run_many_lives);
    SHM_JOB(MODE(2, 1, "host", "COVEY_GPU_PATH=host"), .body = run_many_lives);
}

/* Rank 0 forks while its stream waits for the other. */
static void run_fork(struct rank *self)
{
    struct trial trial;
    mode_use(self, true);
    trial_open(&trial, self->comm, RECIPE(DO_ALLREDUCE, .count = 5000));
    if (self->rank == 1)
        job_await(self, 0, 1);
    CHECK_OK(trial_issue(&trial));
    if (self->rank == 0) {
        int status = -1;
        pid_t child = fork();
        if (child == 0)
            _exit(trial_issue(&trial) != COVEY_ERR_STALE || covey_comm_destroy(self->comm));
        CHECK_EQUAL(waitpid(child, &status, 0), child);
        CHECK_EQUAL(status, 0);
        job_post(self, 0);
    }
    trial_conclude(&trial);
    sweep_ring(self->comm, 5000);
}

TEST(a_forked_child_leaves_its_parents_streams_alone)
{
    MODE_JOB(PROCESSES(2), .body = run_fork);
    SHM_JOB(MODE(2, 1, "host", "COVEY_GPU_PATH=host"), .body = run_fork);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpu_each),
        cmocka_unit_test(buffers_on_another_gpu),
        shm_test(a_failed_trial_falls_back_to_the_host),
        shm_test(scripts_hold_the_most_ranks),
        cmocka_unit_test(destroying_frees_the_gpus_memory),
        cmocka_unit_test(destroying_leaves_no_thread_or_descriptor),
        cmocka_unit_test(a_forked_child_leaves_its_parents_streams_alone),
    };
    return JOB_MAIN(tests, argc, argv);
}
