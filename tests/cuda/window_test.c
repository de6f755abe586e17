/* Windows on a GPU: the host's suite, and their memory. */
#include <string.h>

#include "cuda/stage.h"

/* ---- The host's suite ---- */

static void suite_in(struct rank *self, enum backing backing, bool streamed)
{
    struct venue venue = venue_of(self, backing, streamed);
    suite_all(self, &venue, ON_STANDIN(200000, 5 * MIB) + 5);
    suite_rounds(self, &venue, ON_STANDIN(500, 2000));
}

static void suite_on_a_stream(struct rank *self)
{
    suite_in(self, ((const struct mode *)self->argument)->threads > 1 ? ALLOCATED : MIXED, true);
}

static void suite_without_a_stream(struct rank *self)
{
    suite_in(self, ((const struct mode *)self->argument)->threads > 1 ? MIXED : ALLOCATED, false);
}

TEST(the_suite_passes_among_processes)
{
    WINDOW_JOB(PROCESSES(3), .body = suite_on_a_stream);
    SHM_LOGGED("take_signal", "sleeps at a gate");
    SHM_JOB(PROCESSES(2), .body = suite_without_a_stream);
    job_assert_logged("take_signal", "is tried again and again");
}

TEST(the_suite_passes_among_threads)
{
    SHM_JOB(THREADS(3), .body = suite_on_a_stream);
    WINDOW_JOB(THREADS(2), .body = suite_without_a_stream);
    job_assert_logged("put", "runs as a kernel");
}

static void order_on_a_stream(struct rank *self)
{
    struct venue venue = venue_of(self, ALLOCATED, true);
    suite_order(self, &venue);
}

TEST(a_cpu_and_a_gpu_share_a_window)
{
    WINDOW_JOB(WITH_A_CPU(2), .body = order_on_a_stream);
    job_assert_logged("no peer pointers, since rank 0 is on a CPU", "device calls");
    job_assert_logged("this rank is on a CPU while others are on GPUs", "no device calls");
}

TEST(ranks_may_have_a_gpu_each)
{
    WINDOW_JOB(MODE(2, 2, "peer", "", .gpus = 2), .body = order_on_a_stream);
    WINDOW_JOB(MODE(2, 1, "peer", "", .gpus = 2), .body = order_on_a_stream);
    job_assert_logged("window_barrier", "runs as a kernel");
}

static void host_window_with_device_buffers(struct rank *self)
{
    struct venue venue = host_venue(ALLOCATED);
    venue.place = gpu_place(ON_DEVICE, gpu_stream());
    suite_order(self, &venue);
}

TEST(a_host_window_takes_streams_and_device_buffers)
{
    WINDOW_JOB(MODE(2, 1, NULL, "", .on_cpu = 3), .body = host_window_with_device_buffers);
    job_assert_logged("put", "runs on the host executor, through pinned memory");
}

static void pageable_buffers(struct rank *self)
{
    struct venue venue = venue_of(self, ALLOCATED, self->rank == 0);
    venue.place.allocate = host_place.allocate;
    venue.place.release = host_place.release;
    suite_order(self, &venue);
}

TEST(buffers_may_be_pageable)
{
    WINDOW_JOB(THREADS(2), .body = pageable_buffers);
    job_assert_logged("put", "works on copies");
}

static void drive_all(struct rank *self)
{
    covey_comm *comms[3];
    covey_id id;
    struct venue venue = venue_of(self, ALLOCATED, false);
    CHECK_OK(covey_id_make(&id));
    CHECK_OK(covey_group_begin());
    for (int rank = 0; rank < 3; rank++)
        CHECK_OK(covey_comm_from_id(&id, rank, 3, &self->config, &comms[rank]));
    CHECK_OK(covey_group_end());
    suite_one_thread(comms, 3, &venue);
    for (int rank = 0; rank < 3; rank++)
        CHECK_OK(covey_comm_destroy(comms[rank]));
}

TEST(one_thread_drives_all_ranks)
{
    WINDOW_JOB(MODE(1, 1, "meet", ""), .body = drive_all, .bare = true);
}

/* The later signal waits for the peer, and the peer for the barrier, which the gate keeps back. */
static void signal_after_a_barrier(struct rank *self)
{
    struct stage s;
    covey_request *barrier;
    stage_open(&s, self, self->comm, 8);
    covey_window *window = s.rig.window;
    const covey_opts *opts = COVEY_OPTS(.stream = s.stream);
    if (self->rank == 0) {
        volatile uint32_t *gate = gpu_gate(CU_STREAM_LEGACY);
        CHECK_OK(covey_window_barrier(window, COVEY_OPTS(.request = &barrier)));
        CHECK_OK(covey_take_signal(window, 0, 1, opts));
        CHECK_OK(covey_signal(window, 1, 0, opts));
        gpu_open_gate(gate);
        CHECK_OK(covey_wait(barrier));
    } else {
        CHECK_OK(covey_window_barrier(window, opts));
        CHECK_OK(covey_signal(window, 0, 0, opts));
        CHECK_OK(covey_take_signal(window, 0, 1, opts));
    }
    gpu_drain(s.stream);
    stage_close(&s);
}

TEST(a_barrier_waits_for_no_later_call)
{
    WINDOW_JOB(PROCESSES(2), .body = signal_after_a_barrier);
}

/* ---- Memory ---- */

static size_t free_bytes(void)
{
    size_t free, total;
    CU(cuMemGetInfo, &free, &total);
    return free;
}

static void exchange_through(struct rank *self, char *memory, bool is_mapped, int fill)
{
    covey_window *window;
    void *theirs, *buffer = gpu_allocate_pinned(8);
    memset(buffer, fill, 8);
    CHECK_OK(covey_window_register(self->comm, memory + 64, 8, &window));
    covey_status status = covey_window_pointer(window, 1 - self->rank, &theirs);
    if (is_mapped)
        CHECK_OK(status);
    else
        CHECK_STATUS(status, COVEY_ERR_UNSUPPORTED, "CUDA IPC cannot export");
    CHECK_OK(covey_put(window, buffer, 8, 1 - self->rank, 0, NULL));
    CHECK_OK(covey_window_barrier(window, NULL));
    CHECK_EQUAL(gpu_byte(memory + 64), fill);
    job_meet(self);
    if (self->rank == 0)
        CHECK_OK(covey_window_free(window));
    job_meet(self);
    if (self->rank == 1) {
        memset(buffer, 0, 8);
        CHECK_OK(covey_put(window, buffer, 8, 0, 0, NULL));
        CHECK_OK(covey_window_flush(window, 0, NULL));
        CHECK_OK(covey_window_free(window));
    }
    job_meet(self);
    CHECK_EQUAL(gpu_byte(memory + 64), fill);
}

static void register_memory(struct rank *self)
{
    covey_window *window;
    CUdeviceptr memory;
    void *pooled, *again;
    for (int turn = 1; turn <= 3; turn++) {
        CU(cuMemAlloc, &memory, 4 * MIB);
        CHECK_STATUS(covey_window_register(self->comm, (void *)memory, 4 * MIB + 8, &window),
                     COVEY_ERR_ARGUMENT, "ends before");
        exchange_through(self, (char *)memory, true, turn);
        CU(cuMemFree, memory);
    }
    CUstream stream = gpu_stream();
    CU(cuMemAllocAsync, &memory, 4096, stream);
    gpu_drain(stream);
    exchange_through(self, (char *)memory, false, 4);
    CU(cuMemFreeAsync, memory, stream);
    CHECK_STATUS(covey_window_register(self->comm, &memory, 8, &window), COVEY_ERR_ARGUMENT,
                 "is not device memory of cuda:0");
    CHECK_STATUS(covey_window_alloc(self->comm, SIZE_MAX, &window), COVEY_ERR_NO_MEMORY);

    CHECK_OK(covey_mem_alloc(COVEY_CUDA(0), 64 * MIB, &pooled));
    exchange_through(self, pooled, true, 5);
    CHECK_OK(covey_mem_free(pooled));
    CHECK_OK(covey_mem_alloc(COVEY_CUDA(0), 60 * MIB, &again));
    CHECK(again == pooled);
    CHECK_OK(covey_mem_free(again));
    size_t before = free_bytes();
    job_meet(self);
    CHECK_OK(covey_mem_trim());
    while (free_bytes() < before + 120 * MIB)
        sleep_ms(1);
    job_meet(self);
}

TEST(any_allocation_can_be_registered)
{
    MODE_JOB(PROCESSES(2), .body = register_memory, .hard_timeout_s = SCALED(20, 100));
}

/* As when a garbage collector strikes. The helper does the freeing. */
static void free_in_a_capture(struct rank *self)
{
    covey_window *window;
    CUstream stream = gpu_stream();
    void *byte = gpu_allocate(1);
    CHECK_OK(covey_window_alloc(self->comm, 64 * MIB, &window));
    size_t before = free_bytes();
    gpu_capture(stream);
    gpu_fill(byte, 7, 1, stream);
    job_meet(self);
    CHECK_OK(covey_window_free(window));
    while (free_bytes() < before + 120 * MIB)
        sleep_ms(1);
    job_meet(self);
    CUgraphExec graph = gpu_instantiate(stream);
    CU(cuGraphLaunch, graph, stream);
    gpu_drain(stream);
    CHECK_EQUAL(gpu_byte(byte), 7);
    CU(cuGraphExecDestroy, graph);
}

TEST(freeing_spares_a_capture)
{
    MODE_JOB(PROCESSES(2), .body = free_in_a_capture, .hard_timeout_s = SCALED(20, 100));
}

/* The helper frees the last window while the next one opens. An add through the proxy needs that
 * very thread. */
static void add_on_fresh_windows(struct rank *self)
{
    uint64_t *before = gpu_allocate(sizeof *before);
    for (int round = 0; round < 3; round++) {
        covey_window *window;
        CHECK_OK(covey_window_alloc(self->comm, 8, &window));
        if (self->rank == 0)
            CHECK_OK(covey_atomic_add(window, 1, 1, 0, before, COVEY_OPTS(.timeout_ms = 10000)));
        job_meet(self); /* a kernel of rank 1's would serve it */
        CHECK_OK(covey_window_barrier(window, NULL));
        CHECK_OK(covey_window_free(window));
        sleep_ms(30);
    }
}

TEST(a_new_window_waits_for_a_free_that_is_under_way)
{
    MODE_JOB(THREADS(2), .body = add_on_fresh_windows, .env = "STANDIN_FREE_US=60000" MANY_QUEUES);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_suite_passes_among_processes),
        cmocka_unit_test(the_suite_passes_among_threads),
        cmocka_unit_test(a_cpu_and_a_gpu_share_a_window),
        cmocka_unit_test(a_host_window_takes_streams_and_device_buffers),
        shm_test(ranks_may_have_a_gpu_each),
        shm_test(buffers_may_be_pageable),
        shm_test(one_thread_drives_all_ranks),
        cmocka_unit_test(a_barrier_waits_for_no_later_call),
        shm_test(any_allocation_can_be_registered),
        shm_test(freeing_spares_a_capture),
        cmocka_unit_test(a_new_window_waits_for_a_free_that_is_under_way),
    };
    return JOB_MAIN(tests, argc, argv);
}
