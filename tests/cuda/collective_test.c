/* Every operation, on every path, against the reference that the CPU's results are held to. */
#include "cuda/gpu.h"

/* Long enough for several blocks, slices and batches. */
static void sweep_long(covey_comm *comm)
{
    size_t count = SCALED(1200007, 300007) / (size_t)covey_size(comm);
    EACH_COLLECTIVE (verb)
        RUN(comm, verb, .dtype = COVEY_INT64, .count = count / 2, .in_place = verb % 2,
            .seed = verb);
    sweep_ring(comm, count);
}

/* The factor lies at `scale`, in device memory, on all ranks but the third. */
static void run_far_scale(covey_comm *comm, covey_dtype dtype, void *scale)
{
    struct trial trial;
    trial_open(&trial, comm,
               RECIPE(dtype % 2 ? DO_ALLREDUCE : DO_REDUCE_SCATTER, .dtype = dtype,
                      .op = COVEY_PREMUL_SUM, .count = 99, .seed = dtype / 2));
    gpu_copy(scale, &trial.scale, sizeof trial.scale);
    if (trial.rank != 2)
        trial.arguments.opts.scale = scale;
    CHECK_OK(trial_issue(&trial));
    trial_conclude(&trial);
}

static void sweep_far_scales(covey_comm *comm)
{
    void *scale = gpu_allocate(sizeof(uint64_t));
    EACH_DTYPE (dtype)
        if (reference_applies(COVEY_PREMUL_SUM, dtype))
            run_far_scale(comm, dtype, scale);
}

static void run_everything(struct rank *self)
{
    mode_use(self, true);
    sweep_small(self->comm);
    sweep_manners(self->comm, 300);
    sweep_roots(self->comm, 100);
    sweep_blocks(self->comm, 5000);
    sweep_types(self->comm, DO_ALLREDUCE, 777);
    sweep_types(self->comm, DO_REDUCE_SCATTER, 37);
    sweep_far_scales(self->comm);
    sweep_long(self->comm);
    mode_use(self, false);
    sweep_small(self->comm);
    sweep_manners(self->comm, 20);
}

static void run_some(struct rank *self)
{
    mode_use(self, true);
    sweep_small(self->comm);
    sweep_blocks(self->comm, 600);
    mode_use(self, false);
    sweep_small(self->comm);
}

static void run_types(struct rank *self)
{
    mode_use(self, true);
    sweep_small(self->comm);
    sweep_types(self->comm, DO_ALLREDUCE, 90);
}

TEST(processes_take_turns)
{
    MODE_JOB(PROCESSES(3), .body = run_everything);
    SHM_LOGGED("runs one_shot between stream waits", "on alternate sides");
    SHM_LOGGED("alltoallv", "in slices of 48 MiB");
    job_assert_logged("send", "through pinned memory");
    SHM_JOB(MODE(3, 1, "turns", "COVEY_ALGO=star"), .body = run_types);
    SHM_LOGGED("allreduce", "runs star between stream waits");
}

/* With 1024 elements the types of 4 bytes are the longest that fit. */
static void run_snippets(struct rank *self)
{
    mode_use(self, true);
    sweep_types(self->comm, DO_ALLREDUCE, 12);
    sweep_types(self->comm, DO_ALLREDUCE, 1024);
    sweep_roots(self->comm, 8);
}

TEST(small_rounds_run_as_snippets)
{
    MODE_JOB(PROCESSES(2), .body = run_snippets);
    job_assert_logged("allreduce", "round 0 as a snippet, round 1 as a snippet");
    job_assert_logged("broadcast", "round 0 as a snippet");
}

TEST(threads_meet)
{
    MODE_JOB(THREADS(3), .body = run_everything);
    SHM_LOGGED("allreduce", "meets on the host");
}

TEST(more_threads_than_hardware_queues)
{
    MODE_JOB(THREADS(13), .body = run_types);
    SHM_JOB(THREADS(32), .body = run_some);
}

TEST(one_rank)
{
    MODE_JOB(THREADS(1), .body = run_everything);
}

TEST(peers_poll_in_one_kernel)
{
    MODE_JOB(PEER_THREADS(3), .body = run_everything);
    job_assert_logged("runs one_shot", "in one kernel");
    job_assert_logged("runs two_shot", "in one kernel");
}

TEST(peers_in_processes)
{
    MODE_JOB(PEER_PROCESSES(2), .body = run_some);
}

TEST(short_slices)
{
    MODE_JOB(MODE(2, 1, "turns", "COVEY_SLICE=512 COVEY_ALGO=two_shot"), .body = run_some);
    MODE_JOB(
        MODE(4, 4, "peer", "COVEY_SLICE=64 COVEY_ALGO=two_shot COVEY_GPU_PATH=peer" MANY_QUEUES),
        .body = run_types);
}

TEST(threads_in_several_processes)
{
    MODE_JOB(MODE(4, 2, "turns", "COVEY_GPU_PATH=turns" MANY_QUEUES), .body = run_some);
}

TEST(cpus_and_gpus_together)
{
    MODE_JOB(WITH_A_CPU(3), .body = run_everything);
    SHM_LOGGED("path host", "rank 0 is on a CPU");
    MODE_JOB(MODE(3, 3, "host", "", .on_cpu = 2), .body = run_some);
}

TEST(more_ranks_than_kernels_serve)
{
    MODE_JOB(MODE(33, 33, "host", ""), .body = run_types);
}

/* Each rank has its buffers elsewhere, and changes that as it goes. */
static void run_in_other_memory(struct rank *self)
{
    CUstream stream = gpu_stream();
    void *scale = gpu_allocate(sizeof(uint64_t));
    for (int round = 0; round < 2 * GPU_MEMORIES; round++) {
        gpu_use((enum gpu_memory)((self->rank + round) % GPU_MEMORIES),
                round < GPU_MEMORIES ? stream : NULL);
        sweep_small(self->comm);
        run_far_scale(self->comm, round % 2 ? COVEY_INT64 : COVEY_FLOAT16, scale);
    }
}

TEST(buffers_in_other_memory)
{
    MODE_JOB(PROCESSES(2), .body = run_in_other_memory);
    MODE_JOB(THREADS(3), .body = run_in_other_memory);
}

TEST(host_ranks_given_device_memory)
{
    MODE_JOB(MODE(2, 1, NULL, "", .on_cpu = 3), .body = run_in_other_memory);
    job_assert_logged("stages through pinned memory", "this rank is on the host");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_rank),
        cmocka_unit_test(threads_meet),
        cmocka_unit_test(processes_take_turns),
        shm_test(small_rounds_run_as_snippets),
        shm_test(peers_poll_in_one_kernel),
        cmocka_unit_test(peers_in_processes),
        cmocka_unit_test(cpus_and_gpus_together),
        cmocka_unit_test(short_slices),
        cmocka_unit_test(threads_in_several_processes),
        cmocka_unit_test(more_threads_than_hardware_queues),
        shm_test(more_ranks_than_kernels_serve),
        cmocka_unit_test(buffers_in_other_memory),
        cmocka_unit_test(host_ranks_given_device_memory),
    };
    return JOB_MAIN(tests, argc, argv);
}
