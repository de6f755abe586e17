/* Windows on a GPU: the host's suite, users' kernels, graphs, and failures. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuda/gpu.h"
#include "cuda/window_kernels.h"
#include "support/window_suite.h"

#define MIB ((size_t)1 << 20)
#define ON_STANDIN(few, many) (gpu_is_standin() ? (few) : (many))
/* Kernels of ranks in one process wait for each other, and for the helper's. */
#define WINDOW_JOB(mode, ...) MODE_JOB(mode, .env = MANY_QUEUES, __VA_ARGS__)

enum { LANES = 8 };

__asm__(".pushsection .rodata\n.balign 16\nwindow_kernels: .incbin \"" KERNELS_FATBIN
        "\"\n.popsection");
extern const char window_kernels[] __attribute__((visibility("hidden")));

/* ---- Venues ---- */

static bool is_on_gpu(const struct rank *self, int rank)
{
    return !(((const struct mode *)self->argument)->on_cpu >> rank & 1);
}

static void check_paths(const struct rig *rig)
{
    void *part;
    for (int rank = 0; rig->self && rank < rig->size; rank++) {
        covey_status status = covey_window_pointer(rig->window, rank, &part);
        if (rank != rig->rank && !job_share_memory(rig->rank, rank))
            CHECK_STATUS(status, COVEY_ERR_UNSUPPORTED, "only a network reaches");
        else if (is_on_gpu(rig->self, rank) != is_on_gpu(rig->self, rig->rank))
            CHECK_STATUS(status, COVEY_ERR_UNSUPPORTED, "and this rank is not");
        else if (rank != rig->rank && getenv("STANDIN_NO_IPC"))
            CHECK_STATUS(status, COVEY_ERR_UNSUPPORTED, "cuIpcOpenMemHandle");
        else
            CHECK_OK(status);
    }
}

static struct venue venue_of(const struct rank *self, enum backing backing, bool streamed)
{
    CUstream stream = mode_use(self, streamed);
    return (struct venue){gpu_place(is_on_gpu(self, self->rank) ? ON_DEVICE : PAGEABLE, stream),
                          self->config.device, backing, check_paths};
}

/* ---- A rank with a window, a stream and the kernel ---- */

struct stage {
    struct rig rig;
    CUstream stream;
    struct part part;
};

static CUfunction kernel;

static void load_kernel(void)
{
    CUmodule module;
    CU(cuModuleLoadData, &module, window_kernels);
    CU(cuModuleGetFunction, &kernel, module, "play");
}

static void stage_open(struct stage *s, struct rank *self, covey_comm *comm, size_t bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Thread_local struct venue venue;
    static _Thread_local struct part part;
    pthread_once(&once, load_kernel);
    if (!part.reviews) {
        venue = venue_of(self, ALLOCATED, true);
        part = (struct part){.timeout_ms = SCALED(15000, 90000),
                             .scratch = gpu_allocate(TRANSFER_BYTES),
                             .reviews = gpu_allocate_pinned(LANES * sizeof(struct review))};
    }
    rig_begin(&s->rig, comm, &venue, bytes);
    s->rig.self = self;
    rig_finish(&s->rig);
    s->stream = venue.place.stream;
    s->part = part;
    CHECK_OK(covey_window_device(s->rig.window, &s->part.window));
    job_meet(self);
}

static void launch(struct stage *s, enum role role, uint64_t count, unsigned blocks)
{
    s->part.role = role;
    s->part.count = count;
    CU(cuLaunchKernel, kernel, blocks, 1, 1, PLAY_THREADS, 1, 1, 0, s->stream, (void *[]){&s->part},
       NULL);
}

static void check_reviews(struct stage *s, unsigned blocks, covey_status status, uint64_t right)
{
    gpu_drain(s->stream);
    for (unsigned i = 0; i < blocks; i++) {
        if (s->part.reviews[i].status != (int)status)
            CHECK_STATUS(covey_comm_status(s->rig.comm), status);
        CHECK_EQUAL(s->part.reviews[i].status, status);
        CHECK_EQUAL(s->part.reviews[i].wrong, 0);
        CHECK_EQUAL(s->part.reviews[i].right, right);
        s->part.reviews[i].status = -1;
    }
}

static void stage_close(struct stage *s)
{
    rig_barrier(&s->rig);
    rig_close(&s->rig);
}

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

/* ---- Kernels ---- */

static void pass_rounds(struct rank *self)
{
    struct stage s;
    unsigned lanes = ON_STANDIN(1, LANES);
    uint64_t rounds = gpu_is_standin() || job_network_has_tcp() ? 2000 : 1000000 / LANES;
    stage_open(&s, self, self->comm, (size_t)lanes * LANE_BYTES);
    launch(&s, ROLE_ROUNDS, rounds, lanes);
    check_reviews(&s, lanes, COVEY_OK, rounds);
    stage_close(&s);
}

TEST(a_million_rounds_among_threads)
{
    WINDOW_JOB(THREADS(2), .body = pass_rounds);
}

TEST(a_million_rounds_among_processes)
{
    WINDOW_JOB(PROCESSES(2), .body = pass_rounds);
}

/* The ranks make each barrier in another way: in a kernel, on a stream, or blocking. */
static void pair_up(struct stage *s)
{
    struct rig *rig = &s->rig;
    rig_set(rig, rig->part, 0, 8);
    job_meet(rig->self);
    for (int turn = 0; turn < 3; turn++) {
        int way = (rig->rank + turn) % 3;
        const covey_opts *opts = COVEY_OPTS(.stream = way == 1 ? s->stream : NULL);
        if (way == 0) {
            launch(s, ROLE_COUNT, 5, 1);
            check_reviews(s, 1, COVEY_OK, 1);
        } else {
            CHECK_OK(covey_atomic_add(rig->window, 5, rig->next, 0, NULL, opts));
            CHECK_OK(covey_window_barrier(rig->window, opts));
            gpu_drain(s->stream);
        }
        CHECK_EQUAL(rig_word(rig, rig->part), 5 * (turn + 1));
        job_meet(rig->self);
    }
}

static void call_from_kernels(struct rank *self)
{
    struct stage s;
    uint64_t cases = job_network_has_tcp() || getenv("STANDIN_NO_IPC") ? 8 : 24;
    stage_open(&s, self, self->comm, TRANSFER_BYTES);
    launch(&s, ROLE_MISUSE, 0, 1);
    check_reviews(&s, 1, COVEY_OK, 13);
    rig_barrier(&s.rig);
    rig_check_set(&s.rig, s.rig.part, 0, TRANSFER_BYTES);
    job_meet(self);
    launch(&s, ROLE_TRANSFERS, cases, 1);
    check_reviews(&s, 1, COVEY_OK, 3 * cases);
    pair_up(&s);
    while (self->rank == 0 && !strstr(job_log(), "a kernel's call was refused"))
        sleep_ms(1);
    stage_close(&s);
}

TEST(kernels_make_every_call)
{
    WINDOW_JOB(THREADS(3), .body = call_from_kernels);
    SHM_JOB(PROCESSES(2), .body = call_from_kernels);
}

static void call_without_ipc(struct rank *self)
{
    if (!gpu_is_standin())
        check_skip("only the stand-in refuses on cue");
    CHECK_STATUS(covey_comm_supports(self->comm, COVEY_PEER_POINTERS), COVEY_ERR_UNSUPPORTED,
                 "cuIpcOpenMemHandle");
    call_from_kernels(self);
}

TEST(proxies_serve_where_ipc_is_refused)
{
    MODE_JOB(MODE(2, 1, "host", "STANDIN_NO_IPC=1"), .body = call_without_ipc);
}

/* With one hardware queue, the helper's kernel for the inbox is stuck behind the one that waits. */
static void wait_in_the_way(struct rank *self)
{
    struct stage s;
    stage_open(&s, self, self->comm, TRANSFER_BYTES);
    rig_draw(&s.rig, s.part.scratch, 1, TRANSFER_BYTES);
    if (self->rank == 0)
        launch(&s, ROLE_TAKE, 1, 1);
    job_meet(self);
    if (self->rank == 0) {
        check_reviews(&s, 1, COVEY_OK, 0);
        rig_check_drawn(&s.rig, s.rig.part, 1, TRANSFER_BYTES);
    } else {
        DO(&s.rig, covey_put_signal, s.part.scratch, TRANSFER_BYTES, 0, 0, 0);
    }
    stage_close(&s);
}

TEST(a_waiting_kernel_serves_its_own_inbox)
{
    MODE_JOB(MODE(2, 1, "host", "CUDA_DEVICE_MAX_CONNECTIONS=1"), .body = wait_in_the_way,
             .network = "tcp");
}

/* ---- Graphs ---- */

/* One window is made in the capture, and the graph outlives both and their communicator. */
static void replay(struct rank *self)
{
    struct stage s;
    struct rig *rig = &s.rig;
    covey_window *spare;
    void *memory;
    stage_open(&s, self, self->comm, 2 * MIB);
    const covey_opts *opts = COVEY_OPTS(.stream = s.stream);
    gpu_capture(s.stream);
    CHECK_OK(covey_mem_alloc(self->config.device, MIB, &memory));
    CHECK_OK(covey_window_register(self->comm, memory, MIB, &spare));
    CHECK_OK(covey_group_begin());
    CHECK_OK(covey_take_signal(spare, 7, 1, opts));
    CHECK_OK(covey_put_signal(spare, rig->part + MIB, MIB, rig->next, 0, 7, opts));
    CHECK_OK(covey_group_end());
    CHECK_OK(covey_window_barrier(rig->window, opts));
    launch(&s, ROLE_COUNT, 1, 1);
    CUgraphExec graph = gpu_instantiate(s.stream);
    for (uint64_t turn = 0; turn < 5; turn++) {
        rig_draw(rig, rig->part + MIB, turn * 100 + (uint64_t)rig->rank, MIB);
        job_meet(self);
        CU(cuGraphLaunch, graph, s.stream);
        check_reviews(&s, 1, COVEY_OK, 1);
        rig_check_drawn(rig, memory, turn * 100 + (uint64_t)rig->previous, MIB);
        CHECK_EQUAL(rig_word(rig, rig->part), turn + 1);
    }
    job_meet(self);
    CHECK_OK(covey_window_free(spare));
    CHECK_OK(covey_mem_free(memory));
    job_leave(self);
    CHECK_STATUS(covey_signal(rig->window, 0, 0, opts), COVEY_ERR_STALE, "destroyed");
    CHECK_STATUS(covey_window_device(rig->window, &s.part.window), COVEY_ERR_STALE);
    rig_close(rig);
    CHECK_OK(covey_mem_trim());
    job_meet(self);
    if (self->rank == 0) {
        CU(cuGraphLaunch, graph, s.stream);
        gpu_drain(s.stream);
        CHECK_EQUAL(s.part.reviews->status, COVEY_ERR_STALE);
    }
    CU(cuGraphExecDestroy, graph);
}

TEST(graphs_replay_calls_and_keep_their_windows)
{
    WINDOW_JOB(PROCESSES(2), .body = replay);
    SHM_JOB(THREADS(2), .body = replay, .env = MANY_QUEUES);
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

/* ---- Failures ---- */

enum way { IN_A_KERNEL, ON_A_STREAM, IN_A_REPLAY, AS_A_REQUEST, WAYS };

struct waiting {
    struct stage s;
    enum way way;
    CUgraphExec graph;
    covey_request *request;
};

/* Each wait gets a stream of its own. */
static void waiting_open(struct waiting *w, struct rank *self, enum way way)
{
    check_note("way %d", way);
    *w = (struct waiting){.way = way};
    stage_open(&w->s, self, mode_comm(self), 8);
    w->s.stream = gpu_stream();
}

static void waiting_begin(struct waiting *w, int64_t timeout_ms)
{
    covey_opts opts = *COVEY_OPTS(.stream = w->s.stream, .timeout_ms = timeout_ms);
    w->s.part.timeout_ms = timeout_ms;
    if (w->way == AS_A_REQUEST)
        opts = *COVEY_OPTS(.request = &w->request, .timeout_ms = timeout_ms);
    if (w->way == IN_A_REPLAY)
        gpu_capture(w->s.stream);
    if (w->way == IN_A_KERNEL)
        launch(&w->s, ROLE_TAKE, 1, 1);
    else
        CHECK_OK(covey_take_signal(w->s.rig.window, 0, 1, &opts));
    if (w->way == IN_A_REPLAY)
        CU(cuGraphLaunch, w->graph = gpu_instantiate(w->s.stream), w->s.stream);
}

static void waiting_end(struct waiting *w, covey_status status, const char *phrase)
{
    if (w->way == IN_A_KERNEL)
        check_reviews(&w->s, 1, status, 0);
    gpu_drain(w->s.stream);
    if (w->request)
        CHECK_STATUS(covey_wait(w->request), status, phrase);
    else if (w->s.rig.comm)
        CHECK_STATUS(covey_comm_status(w->s.rig.comm), status, phrase);
    if (w->graph)
        CU(cuGraphExecDestroy, w->graph);
}

static void waiting_close(struct waiting *w)
{
    CHECK_OK(covey_comm_destroy(w->s.rig.comm));
    rig_close(&w->s.rig);
}

static void end_a_wait(struct rank *self, enum way way, covey_status status, const char *phrase)
{
    struct waiting w;
    waiting_open(&w, self, way);
    if (self->rank == 0)
        waiting_begin(&w, status == COVEY_ERR_TIMEOUT ? 30 : 0);
    job_meet(self);
    if (self->rank == 1 && status == COVEY_ERR_REVOKED)
        CHECK_OK(covey_comm_revoke(w.s.rig.comm));
    if ((self->rank == 1 && status == COVEY_ERR_PEER_LOST) ||
        (self->rank == 0 && status == COVEY_ERR_STALE)) {
        CHECK_OK(covey_comm_destroy(w.s.rig.comm));
        w.s.rig.comm = NULL;
    }
    if (self->rank == 0)
        waiting_end(&w, status, phrase);
    job_meet(self);
    waiting_close(&w);
}

static void end_waits(struct rank *self)
{
    for (enum way way = 0; way < WAYS; way++) {
        end_a_wait(self, way, COVEY_ERR_TIMEOUT, "timed out after 30 ms");
        end_a_wait(self, way, COVEY_ERR_REVOKED, "rank 1");
        end_a_wait(self, way, COVEY_ERR_PEER_LOST, "has left");
        end_a_wait(self, way, COVEY_ERR_STALE, "destroyed");
    }
}

TEST(every_wait_ends)
{
    WINDOW_JOB(PROCESSES(2), .body = end_waits);
}

/* The pause is for the sentry, which must find nothing to fail the parent for. */
static void check_parent_works(struct waiting *w, struct rank *self)
{
    covey_comm *parent = w->s.rig.comm;
    char *byte = w->s.part.scratch;
    const covey_opts *opts = COVEY_OPTS(.stream = w->s.stream);
    sleep_ms(30);
    gpu_fill(byte, 3 + self->rank, 1, w->s.stream);
    CHECK_OK(covey_allreduce(parent, byte, byte, 1, COVEY_UINT8, COVEY_SUM, opts));
    gpu_drain(w->s.stream);
    CHECK_OK(covey_comm_status(parent));
    CHECK_EQUAL(gpu_byte(byte), 7);
    job_meet(self);
}

/* No wait has a deadline, so only the shrink can end it. */
static void shrink_under_a_wait(struct rank *self, enum way way)
{
    struct waiting w;
    covey_comm *successor;
    waiting_open(&w, self, way);
    if (self->rank == 0)
        waiting_begin(&w, COVEY_NEVER);
    CHECK_OK(covey_comm_shrink(w.s.rig.comm, NULL, 0, NULL, &successor));
    if (self->rank == 0 && way == IN_A_KERNEL)
        check_reviews(&w.s, 1, COVEY_ERR_STALE, 0);
    if (w.request)
        CHECK_STATUS(covey_wait(w.request), COVEY_ERR_STALE, "shrunk");
    if (w.graph)
        CU(cuGraphLaunch, w.graph, w.s.stream);
    launch(&w.s, ROLE_TAKE, 1, 1);
    check_reviews(&w.s, 1, COVEY_ERR_STALE, 0);
    if (w.graph)
        CU(cuGraphExecDestroy, w.graph);
    check_parent_works(&w, self);
    CHECK_OK(covey_comm_destroy(successor));
    waiting_close(&w);
}

static void shrink_under_waits(struct rank *self)
{
    for (enum way way = 0; way < WAYS; way++)
        shrink_under_a_wait(self, way);
}

TEST(every_wait_goes_stale_in_a_shrink)
{
    WINDOW_JOB(PROCESSES(2), .body = shrink_under_waits, .hard_timeout_s = SCALED(30, 120));
    SHM_LOGGED("take_signal", "sleeps at a gate");
    SHM_JOB(PEER_PROCESSES(2), .body = shrink_under_waits, .env = MANY_QUEUES,
            .hard_timeout_s = SCALED(30, 120));
    SHM_LOGGED("take_signal", "runs as a kernel");
}

/* Rank 0's calls run only when rank 1 has freed its part. Before a shrink the all-to-allv would
 * fail the communicator for its missing notes, and the get for that part. */
static void shrink_before_calls(struct rank *self)
{
    enum { CALLS = 3 };
    struct waiting w = {0};
    covey_comm *successor;
    covey_request *requests[CALLS];
    stage_open(&w.s, self, mode_comm(self), 32);
    struct rig *rig = &w.s.rig;
    uint64_t *counts = memset(gpu_allocate_pinned(16), 0, 16);
    volatile uint32_t *gate = self->rank == 0 ? gpu_gate(w.s.stream) : NULL;
#define LATE(i) COVEY_OPTS(.stream = w.s.stream, .request = &requests[i], .timeout_ms = COVEY_NEVER)
    if (gate) {
        CHECK_OK(covey_get(rig->window, w.s.part.scratch, 8, 1, 0, LATE(0)));
        CHECK_OK(covey_take_signal(rig->window, 0, 1, LATE(1)));
        CHECK_OK(covey_window_alltoallv(rig->window, w.s.part.scratch, counts, rig->part,
                                        (uint64_t *)(void *)(rig->part + 16), 1, 8, LATE(2)));
    }
#undef LATE
    CHECK_OK(covey_comm_shrink(rig->comm, NULL, 0, NULL, &successor));
    if (self->rank == 1)
        rig_close(rig);
    job_meet(self);
    if (gate) {
        gpu_open_gate(gate);
        for (int i = 0; i < CALLS; i++)
            CHECK_STATUS(covey_wait(requests[i]), COVEY_ERR_STALE, "shrunk");
    }
    check_parent_works(&w, self);
    if (self->rank == 0)
        rig_close(rig);
    CHECK_OK(covey_comm_destroy(successor));
    CHECK_OK(covey_comm_destroy(rig->comm));
}

TEST(calls_that_a_shrink_overtakes_spare_the_parent)
{
    WINDOW_JOB(PROCESSES(2), .body = shrink_before_calls, .hard_timeout_s = SCALED(30, 120));
}

/* The pending take keeps the spare communicator's memory. Freeing that as the successor is made
 * would wait for the kernel, which the gate hides from the sentry. */
static void shrink_with_memory_to_free(struct rank *self)
{
    struct waiting w;
    covey_comm *successor, *spare = mode_comm(self);
    waiting_open(&w, self, AS_A_REQUEST);
    waiting_begin(&w, 0);
    CHECK_OK(covey_comm_destroy(spare));
    CHECK_OK(covey_signal(w.s.rig.window, self->rank, 0, NULL));
    CHECK_OK(covey_wait(w.request));
    sleep_ms(20); /* for the helper to settle both */
    volatile uint32_t *gate = gpu_gate(w.s.stream);
    launch(&w.s, ROLE_TAKE, 1, 1);
    CHECK_OK(covey_comm_shrink(w.s.rig.comm, NULL, 0, NULL, &successor));
    gpu_open_gate(gate);
    check_reviews(&w.s, 1, COVEY_ERR_STALE, 0);
    job_meet(self);
    CHECK_OK(covey_comm_destroy(successor));
    waiting_close(&w);
}

TEST(a_shrink_frees_nothing_while_a_kernel_may_wait)
{
    WINDOW_JOB(PROCESSES(2), .body = shrink_with_memory_to_free, .hard_timeout_s = SCALED(30, 120));
}

static void outlive(struct rank *self)
{
    struct waiting waits[WAYS];
    for (enum way way = 0; way < WAYS; way++)
        waiting_open(&waits[way], self, way);
    for (enum way way = 0; self->rank == 0 && way < WAYS; way++)
        waiting_begin(&waits[way], 0);
    job_meet(self);
    if (self->rank == 1)
        raise(SIGKILL);
    for (enum way way = 0; way < WAYS; way++) {
        waiting_end(&waits[way], COVEY_ERR_PEER_LOST, "rank 1 (pid");
        CHECK_STATUS(covey_comm_status(waits[way].s.rig.comm), COVEY_ERR_PEER_LOST, "has died");
    }
    for (enum way way = 0; way < WAYS; way++)
        waiting_close(&waits[way]);
}

TEST(a_wait_names_a_dead_peer)
{
    WINDOW_JOB(PROCESSES(2), .body = outlive, .killed = 2);
}

static void outwait(struct rank *self)
{
    struct waiting w;
    int32_t pid = getpid();
    CHECK_OK(covey_broadcast(self->comm, &pid, &pid, 1, COVEY_INT32, 1, NULL));
    waiting_open(&w, self, IN_A_KERNEL);
    if (self->rank == 1)
        raise(SIGSTOP);
    waiting_begin(&w, 0);
    waiting_end(&w, COVEY_ERR_PEER_LOST, "has been silent");
    kill(pid, SIGKILL);
    waiting_close(&w);
}

TEST(a_kernel_does_not_wait_for_a_frozen_peer)
{
    MODE_JOB(PROCESSES(2), .body = outwait, .killed = 2,
             .env = SCALED("COVEY_SILENCE=1s", "COVEY_SILENCE=3s"));
}

static void read_too_late(struct rank *self)
{
    struct stage s;
    stage_open(&s, self, self->comm, 8);
    if (self->rank == 1)
        rig_close(&s.rig);
    job_meet(self);
    if (self->rank == 0) {
        CHECK_STATUS(covey_get(s.rig.window, s.part.scratch, 8, 1, 0, NULL), COVEY_ERR_MISMATCH,
                     "has freed");
        rig_close(&s.rig);
    }
    job_meet(self);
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

TEST(reading_a_freed_part_fails)
{
    WINDOW_JOB(THREADS(2), .body = read_too_late);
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
        shm_test(a_million_rounds_among_threads),
        cmocka_unit_test(a_million_rounds_among_processes),
        cmocka_unit_test(kernels_make_every_call),
        shm_test(proxies_serve_where_ipc_is_refused),
        shm_test(a_waiting_kernel_serves_its_own_inbox),
        cmocka_unit_test(graphs_replay_calls_and_keep_their_windows),
        shm_test(any_allocation_can_be_registered),
        shm_test(freeing_spares_a_capture),
        cmocka_unit_test(every_wait_ends),
        cmocka_unit_test(every_wait_goes_stale_in_a_shrink),
        cmocka_unit_test(calls_that_a_shrink_overtakes_spare_the_parent),
        cmocka_unit_test(a_shrink_frees_nothing_while_a_kernel_may_wait),
        cmocka_unit_test(a_wait_names_a_dead_peer),
        shm_test(a_kernel_does_not_wait_for_a_frozen_peer),
        cmocka_unit_test(a_new_window_waits_for_a_free_that_is_under_way),
        cmocka_unit_test(reading_a_freed_part_fails),
    };
    return JOB_MAIN(tests, argc, argv);
}
