/* What a machine with a single GPU cannot show, but the stand-in can. */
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

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpu_each),
        cmocka_unit_test(buffers_on_another_gpu),
        cmocka_unit_test(a_failed_trial_falls_back_to_the_host),
        cmocka_unit_test(destroying_frees_the_gpus_memory),
    };
    return JOB_MAIN(tests, argc, argv);
}
