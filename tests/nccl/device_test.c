/* NCCL's calls on device memory, streams and graphs. */
#include <signal.h>
#include <stdlib.h>

#include "cuda/gpu.h"
#include "nccl/ranks.h"
#include "support/reference.h"

#define DEVICE_JOB(mode, ...) mode_job(mode, nccl_job((struct job){__VA_ARGS__}))

enum { FEW = 5000, MANY = SCALED(3000001, 300001), BEYOND_GRACE_MS = 1300, CHAIN = 4 };

/* An allreduce of bytes, in which rank r of two gives 1 + r. */
struct sum {
    void *send, *recv;
    size_t bytes;
};

static struct sum sum_make(int rank, size_t bytes)
{
    struct sum sum = {gpu_allocate(bytes), gpu_allocate(bytes), bytes};
    CUstream stream = gpu_stream();
    gpu_fill(sum.send, 1 + rank, bytes, stream);
    gpu_fill(sum.recv, 0, bytes, stream);
    gpu_drain(stream);
    return sum;
}

static ncclResult_t sum_issue(const struct sum *sum, ncclComm_t comm, CUstream stream)
{
    return ncclAllReduce(sum->send, sum->recv, sum->bytes, ncclUint8, ncclSum, comm, stream);
}

static void check_bytes(const void *memory, size_t bytes, int wanted)
{
    uint8_t *copy = check_alloc(bytes);
    gpu_copy(copy, memory, bytes);
    for (size_t i = 0; i < bytes; i++)
        if (copy[i] != wanted)
            FAIL("byte %zu is %d, not %d", i, copy[i], wanted);
    free(copy);
}

static void sum_check(const struct sum *sum, CUstream stream)
{
    gpu_drain(stream);
    check_bytes(sum->recv, sum->bytes, 3);
    gpu_fill(sum->recv, 0, sum->bytes, stream);
    gpu_drain(stream);
}

static void sum_run(const struct sum *sum, ncclComm_t comm, CUstream stream)
{
    CHECK_SUCCESS(sum_issue(sum, comm, stream));
    sum_check(sum, stream);
    CHECK_SUCCESS(state_of(comm));
}

/* ---- Streams ---- */

static void run_streams(struct rank *self)
{
    CUstream streams[] = {NULL, gpu_stream()};
    struct sum sum = sum_make(self->rank, FEW);
    CUcontext before, after;
    int device = -1;
    CU(cuCtxGetCurrent, &before);
    CHECK_SUCCESS(ncclCommCuDevice(world, &device));
    CHECK_EQUAL(device, 0);
    for (size_t i = 0; i < 2; i++) {
        sum_run(&sum, world, streams[i]);
        CHECK_SUCCESS(ncclGroupStart());
        CHECK_SUCCESS(ncclSend(sum.send, FEW, ncclUint8, !self->rank, world, streams[i]));
        CHECK_SUCCESS(ncclRecv(sum.recv, FEW, ncclUint8, !self->rank, world, streams[i]));
        CHECK_SUCCESS(ncclGroupEnd());
        gpu_drain(streams[i]);
        check_bytes(sum.recv, FEW, 2 - self->rank);
    }
    CU(cuCtxGetCurrent, &after);
    CHECK(after == before);
}

TEST(calls_run_on_stream_0_and_on_own_streams)
{
    DEVICE_JOB(PROCESSES(2), .body = run_streams);
    DEVICE_JOB(THREADS(2), .body = run_streams);
}

static void run_one_thread(UNUSED struct rank *self)
{
    struct sum sums[] = {sum_make(0, FEW), sum_make(1, FEW)};
    CUstream streams[2][2] = {{NULL, NULL}, {gpu_stream(), gpu_stream()}};
    ncclComm_t comms[2];
    CHECK_RESULT(ncclCommInitAll(comms, 2, (int[]){0, 100}), ncclInvalidArgument);
    CHECK_SUCCESS(ncclCommInitAll(comms, 2, (int[]){0, 0}));
    for (int round = 0; round < 2; round++) {
        CHECK_SUCCESS(ncclGroupStart());
        for (int i = 0; i < 2; i++)
            CHECK_SUCCESS(sum_issue(&sums[i], comms[i], streams[round][i]));
        CHECK_SUCCESS(ncclGroupEnd());
        for (int i = 0; i < 2; i++)
            sum_check(&sums[i], streams[round][i]);
    }
    destroy_all(comms, 2);
}

TEST(one_thread_drives_two_ranks_on_one_gpu)
{
    DEVICE_JOB(MODE(1, 1, "meet", ""), .body = run_one_thread, .bare = true);
}

/* The first call's input comes late, on the second call's stream. The first stream then copies the
 * second call's output. */
static void fuse_streams(struct rank *self, ncclComm_t second_comm)
{
    struct sum first = sum_make(-1, FEW), second = sum_make(self->rank, FEW);
    CUstream caller = gpu_stream(), producer = gpu_stream();
    void *copy = gpu_allocate(FEW);
    sum_run(&second, world, caller);
    sum_run(&second, second_comm, producer);
    job_meet(self);
    volatile uint32_t *gate = gpu_gate(producer);
    gpu_fill(first.send, 1 + self->rank, FEW, producer);
    job_meet(self);
    CHECK_SUCCESS(ncclGroupStart());
    CHECK_SUCCESS(sum_issue(&first, world, caller));
    CHECK_SUCCESS(sum_issue(&second, second_comm, producer));
    CHECK_SUCCESS(ncclGroupEnd());
    CU(cuMemcpyAsync, (CUdeviceptr)copy, (CUdeviceptr)second.recv, FEW, caller);
    sleep_ms(30);
    gpu_open_gate(gate);
    sum_check(&first, caller);
    check_bytes(copy, FEW, 3);
    job_meet(self);
}

static void run_fused(struct rank *self)
{
    fuse_streams(self, world);
}

TEST(a_group_waits_for_all_its_streams_and_they_for_it)
{
    DEVICE_JOB(PROCESSES(2), .body = run_fused, .env = MANY_QUEUES);
    DEVICE_JOB(THREADS(2), .body = run_fused, .env = MANY_QUEUES);
}

static void run_fused_communicators(struct rank *self)
{
    ncclComm_t other = join(self, 1);
    fuse_streams(self, other);
    CHECK_SUCCESS(ncclCommDestroy(other));
}

TEST(so_does_a_group_over_two_communicators)
{
    DEVICE_JOB(PROCESSES(2), .body = run_fused_communicators, .env = MANY_QUEUES);
}

/* An event that was never recorded would count as complete. */
static void run_launch_event(struct rank *self)
{
    struct sum sum = sum_make(self->rank, FEW);
    ncclCollConfig_t config = make_call_config();
    CUstream stream = gpu_stream();
    CUevent event;
    CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    config.launchCompletionEvent = event;
    sum_run(&sum, world, stream);
    volatile uint32_t *gate = gpu_gate(stream);
    CHECK_SUCCESS(
        ncclAllReduceConfig(sum.send, sum.recv, FEW, ncclUint8, ncclSum, world, stream, &config));
    CHECK_EQUAL(gpu.cuEventQuery(event), CUDA_ERROR_NOT_READY);
    gpu_open_gate(gate);
    sum_check(&sum, stream);
    CU(cuEventQuery, event);
    CU(cuEventDestroy, event);

    config.header.version = 23102; /* which has no event */
    config.launchCompletionEvent = (void *)0xa5a5a5a5;
    CHECK_SUCCESS(
        ncclAllReduceConfig(sum.send, sum.recv, FEW, ncclUint8, ncclSum, world, stream, &config));
    sum_check(&sum, stream);
}

TEST(the_launch_event_is_recorded)
{
    DEVICE_JOB(PROCESSES(2), .body = run_launch_event);
}

/* ---- Graphs ---- */

static uint64_t encode(int type, int value)
{
    return type == ncclBfloat16 ? reference_encode(COVEY_BFLOAT16, value) : (uint32_t)value;
}

static void replay_scaled(struct rank *self, int type, size_t bytes)
{
    void *scalar = gpu_allocate(bytes), *send = gpu_allocate(bytes), *recv = gpu_allocate(bytes);
    CUstream stream = gpu_stream();
    int op;
    gpu_copy(send, &(uint64_t){encode(type, 2 + self->rank)}, bytes);
    CHECK_SUCCESS(ncclRedOpCreatePreMulSum(&op, scalar, type, ncclScalarDevice, world));
    gpu_capture(stream);
    CHECK_SUCCESS(ncclAllReduce(send, recv, 1, type, op, world, stream));
    CUgraphExec graph = gpu_instantiate(stream);
    CHECK_SUCCESS(ncclRedOpDestroy(op, world));
    struct sum eager = sum_make(self->rank, FEW);
    for (int round = 1; round <= 3; round++) {
        uint64_t got = 0;
        gpu_copy(scalar, &(uint64_t){encode(type, self->rank ? -round : 5 * round)}, bytes);
        CU(cuGraphLaunch, graph, stream);
        sum_run(&eager, world, stream);
        gpu_copy(&got, recv, bytes);
        CHECK_EQUAL(got, encode(type, 2 * 5 * round - 3 * round));
    }
    CU(cuGraphExecDestroy, graph);
}

static void run_replays(struct rank *self)
{
    replay_scaled(self, ncclBfloat16, 2);
    replay_scaled(self, ncclInt32, 4);
}

TEST(each_replay_reads_a_device_scalar_again)
{
    DEVICE_JOB(PROCESSES(2), .body = run_replays);
    DEVICE_JOB(THREADS(2), .body = run_replays);
}

/* ---- Memory ---- */

static void run_allocated(struct rank *self)
{
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    struct sum sum = sum_make(self->rank, FEW);
    unsigned kind = 0;
    void *handle;
    CHECK_SUCCESS(ncclMemAlloc(&sum.recv, FEW));
    CU(cuPointerGetAttributes, 1, &attribute, (void *[]){&kind}, (CUdeviceptr)sum.recv);
    CHECK_EQUAL(kind, CU_MEMORYTYPE_DEVICE);
    CHECK_SUCCESS(ncclCommRegister(world, sum.recv, FEW, &handle));
    sum_run(&sum, world, NULL);
    CHECK_SUCCESS(ncclCommDeregister(world, handle));
    CHECK_SUCCESS(ncclMemFree(sum.recv));
    while (kind) { /* Covey puts the freeing off while a stream seems busy */
        sleep_ms(1);
        kind = 0;
        CU(cuPointerGetAttributes, 1, &attribute, (void *[]){&kind}, (CUdeviceptr)sum.recv);
    }
}

TEST(allocated_memory_is_the_devices)
{
    DEVICE_JOB(PROCESSES(2), .body = run_allocated);
}

static size_t free_bytes(struct rank *self)
{
    size_t available, total;
    job_meet(self);
    CU(cuMemGetInfo, &available, &total);
    job_meet(self);
    return available;
}

static void run_suspend(struct rank *self)
{
    struct sum sum = sum_make(self->rank, MANY);
    CUstream stream = gpu_stream();
    sum_run(&sum, world, stream);
    uint64_t releasable = statistic(ncclStatGpuMemSuspend);
    CHECK(releasable > 0);
    CHECK_EQUAL(releasable + statistic(ncclStatGpuMemPersist), statistic(ncclStatGpuMemTotal));
    size_t before = free_bytes(self);
    CHECK_SUCCESS(ncclCommSuspend(world, NCCL_SUSPEND_MEM));
    if (gpu_is_standin()) /* which alone tells one process's memory from the others' */
        CHECK(free_bytes(self) >= before + releasable);
    CHECK_EQUAL(statistic(ncclStatGpuMemSuspended), 1);
    CHECK_RESULT(sum_issue(&sum, world, stream), ncclInvalidUsage);
    CHECK_SUCCESS(ncclCommResume(world));
    sum_run(&sum, world, stream);
}

TEST(a_suspend_frees_gpu_memory)
{
    DEVICE_JOB(PROCESSES(2), .body = run_suspend);
}

static void run_suspend_captured(struct rank *self)
{
    struct sum sum = sum_make(self->rank, MANY);
    CUstream stream = gpu_stream();
    gpu_capture(stream);
    CHECK_SUCCESS(sum_issue(&sum, world, stream));
    CUgraphExec graph = gpu_instantiate(stream);
    for (int round = 0; round < 2; round++) {
        CU(cuGraphLaunch, graph, stream);
        sum_check(&sum, stream);
        CHECK_SUCCESS(ncclCommSuspend(world, NCCL_SUSPEND_MEM));
        CHECK_EQUAL(statistic(ncclStatGpuMemSuspend), 0);
        CHECK(statistic(ncclStatGpuMemPersist) > 0);
        CHECK_SUCCESS(ncclCommResume(world));
    }
    sum_run(&sum, world, stream);
    CU(cuGraphExecDestroy, graph);
}

TEST(a_suspend_keeps_what_a_graph_needs)
{
    DEVICE_JOB(PROCESSES(2), .body = run_suspend_captured);
}

/* ---- Windows ---- */

struct box {
    ncclComm_t comm;
    int peer;
    void *out, *in, *copy; /* `in` is the window's */
    ncclWindow_t window;
    CUstream stream;
};

static struct box box_make(ncclComm_t comm, int peer, bool is_nccls)
{
    struct box box = {comm, peer, gpu_allocate(FEW), .copy = gpu_allocate(FEW),
                      .stream = gpu_stream()};
    if (is_nccls)
        CHECK_SUCCESS(ncclMemAlloc(&box.in, FEW));
    else
        box.in = gpu_allocate(FEW);
    CHECK_SUCCESS(ncclCommWindowRegister(comm, box.in, FEW, &box.window, 1));
    CHECK(box.window);
    return box;
}

static void box_put(const struct box *box)
{
    CHECK_SUCCESS(ncclPutSignal(box->out, FEW, ncclUint8, box->peer, box->window, 0, 0, 0, 0,
                                box->comm, box->stream));
}

static void box_wait(const struct box *box)
{
    CHECK_SUCCESS(ncclWaitSignal(1, &(ncclWaitSignalDesc_t){1, box->peer}, box->comm, box->stream));
}

/* The second signal tells the peer that it may overwrite the window. */
static void box_swap(const struct box *box)
{
    box_put(box);
    box_wait(box);
    CU(cuMemcpyAsync, (CUdeviceptr)box->copy, (CUdeviceptr)box->in, FEW, box->stream);
    CHECK_SUCCESS(ncclSignal(box->peer, 0, 0, 0, box->comm, box->stream));
    box_wait(box);
}

static void swap_and_replay(struct rank *self, bool is_nccls)
{
    struct box box = box_make(world, !self->rank, is_nccls);
    CUgraphExec graph = NULL;
    for (int round = 0; round < 6; round++) {
        if (round == 1) {
            gpu_capture(box.stream);
            box_swap(&box);
            graph = gpu_instantiate(box.stream);
        }
        gpu_fill(box.out, 2 * round + 1 + self->rank, FEW, box.stream);
        job_meet(self);
        if (round % 3)
            CU(cuGraphLaunch, graph, box.stream);
        else
            box_swap(&box);
        gpu_drain(box.stream);
        check_bytes(box.copy, FEW, 2 * round + 1 + box.peer);
        job_meet(self);
    }
    CU(cuGraphExecDestroy, graph);
    CHECK_SUCCESS(state_of(world));
    CHECK_SUCCESS(ncclCommWindowDeregister(world, box.window));
    CHECK_SUCCESS(ncclMemFree(is_nccls ? box.in : NULL));
    job_meet(self);
}

static void run_swaps(struct rank *self)
{
    swap_and_replay(self, true);
    swap_and_replay(self, false);
}

TEST(window_calls_run_on_a_stream_and_from_a_graph)
{
    DEVICE_JOB(PROCESSES(2), .body = run_swaps);
    DEVICE_JOB(THREADS(2), .body = run_swaps, .env = MANY_QUEUES);
    DEVICE_JOB(MODE(2, 1, "host", ""), .body = run_swaps, .network = "tcp", .env = MANY_QUEUES);
}

/* Each rank passes on what it gets, and the group names the last of the chain first. */
static void pass_along(const struct box *boxes)
{
    CHECK_SUCCESS(ncclGroupStart());
    for (int i = 0; i < CHAIN; i++) {
        if (i < CHAIN - 1)
            CHECK_SUCCESS(ncclWaitSignal(1, &(ncclWaitSignalDesc_t){1, i + 1}, boxes[i].comm,
                                         boxes[i].stream));
        if (i > 0)
            box_put(&boxes[i]);
    }
    CHECK_SUCCESS(ncclGroupEnd());
}

static void run_driven_windows(UNUSED struct rank *self)
{
    ncclComm_t comms[CHAIN];
    struct box boxes[CHAIN];
    CHECK_SUCCESS(ncclCommInitAll(comms, CHAIN, (int[CHAIN]){0}));
    CHECK_SUCCESS(ncclGroupStart());
    for (int i = 0; i < CHAIN; i++) {
        boxes[i] = box_make(comms[i], i - 1, true);
        boxes[i].out = boxes[i].in;
    }
    CHECK_SUCCESS(ncclGroupEnd());
    for (int round = 1; round <= 2; round++) {
        gpu_fill(boxes[CHAIN - 1].out, round, FEW, boxes[CHAIN - 1].stream);
        pass_along(boxes);
        gpu_drain(boxes[0].stream);
        check_bytes(boxes[0].in, FEW, round);
        for (int i = 0; i < CHAIN; i++)
            boxes[i].stream = NULL; /* which all share */
    }
    destroy_all(comms, CHAIN);
}

TEST(window_calls_of_all_ranks_come_from_one_thread)
{
    DEVICE_JOB(MODE(1, 1, "meet", ""), .body = run_driven_windows, .bare = true,
               .env = MANY_QUEUES);
}

static void run_peer_pointer(struct rank *self)
{
    ncclCommProperties_t facts = {NCCL_HEADER(ncclCommProperties_t)};
    struct box box = box_make(world, !self->rank, true);
    void *theirs = NULL;
    CHECK_SUCCESS(ncclCommQueryProperties(world, &facts));
    CHECK(facts.hostRmaSupport && facts.nLsaTeams == 1 && !facts.deviceApiSupport);
    CHECK_SUCCESS(ncclCommSuspend(world, NCCL_SUSPEND_MEM));
    CHECK_EQUAL(statistic(ncclStatGpuMemSuspend), 0);
    CHECK_SUCCESS(ncclCommResume(world));
    CHECK_SUCCESS(ncclGetPeerDevicePointer(box.window, 8, box.peer, &theirs));
    gpu_fill(theirs, 1 + self->rank, FEW - 8, box.stream);
    gpu_drain(box.stream);
    job_meet(self);
    check_bytes((char *)box.in + 8, FEW - 8, 1 + box.peer);
}

TEST(window_pointers_reach_the_peer_even_after_a_suspend)
{
    DEVICE_JOB(PROCESSES(2), .body = run_peer_pointer);
    DEVICE_JOB(THREADS(2), .body = run_peer_pointer);
}

static void run_unequal_windows(struct rank *self)
{
    struct box box = box_make(world, !self->rank, true);
    void *larger = NULL;
    size_t bytes = (size_t)FEW << self->rank;
    CHECK_SUCCESS(ncclMemAlloc(&larger, bytes));
    CHECK_SUCCESS(ncclCommWindowRegister(world, box.in = larger, bytes, &box.window, 0));
    gpu_fill(box.out, 1 + self->rank, FEW, box.stream);
    box_swap(&box);
    gpu_drain(box.stream);
    check_bytes(box.copy, FEW, 1 + box.peer);

    CHECK_SUCCESS(ncclCommWindowRegister(world, gpu_allocate_pinned(FEW), FEW, &box.window, 0));
    CHECK_RESULT(ncclPutSignal(box.out, 1, ncclUint8, 0, box.window, 0, 0, 0, 0, world, NULL),
                 ncclInvalidUsage, "not device memory");
}

TEST(window_registration_takes_unequal_sizes_and_pinned_memory)
{
    DEVICE_JOB(PROCESSES(2), .body = run_unequal_windows);
}

/* As vLLM does with a pool that grows while it captures. */
static void run_registered_in_capture(struct rank *self)
{
    struct sum sum = sum_make(self->rank, FEW);
    struct box box = {world,    !self->rank,       sum.send,
                      sum.recv, gpu_allocate(FEW), .stream = gpu_stream()};
    gpu_capture(box.stream);
    CHECK_SUCCESS(ncclCommWindowRegister(world, box.in, FEW, &box.window, 1));
    CHECK_SUCCESS(sum_issue(&sum, world, box.stream));
    CUgraphExec graph = gpu_instantiate(box.stream);
    CU(cuGraphLaunch, graph, box.stream);
    sum_check(&sum, box.stream);
    job_meet(self);
    box_swap(&box);
    gpu_drain(box.stream);
    check_bytes(box.copy, FEW, 1 + box.peer);
    CU(cuGraphExecDestroy, graph);
}

TEST(window_registration_leaves_a_capture_unharmed)
{
    DEVICE_JOB(PROCESSES(2), .body = run_registered_in_capture);
}

/* Leaves rank 0 with a wait on the stream for a signal that never comes. */
static struct box wait_alone(struct rank *self)
{
    struct box box = box_make(world, !self->rank, true);
    if (self->rank == 0)
        box_wait(&box);
    job_meet(self);
    return box;
}

static void run_wait_on_dead(struct rank *self)
{
    struct box box = wait_alone(self);
    if (self->rank == 1)
        raise(SIGKILL);
    gpu_drain(box.stream);
    CHECK_RESULT(state_of(world), ncclRemoteError, "rank 1");
}

static void run_wait_aborted(struct rank *self)
{
    struct box box = wait_alone(self);
    if (self->rank == 0) {
        CHECK_SUCCESS(ncclCommWindowDeregister(world, box.window));
        CHECK_SUCCESS(ncclCommAbort(world));
        world = NULL;
        gpu_drain(box.stream);
    } else {
        CHECK_RESULT(await_failure(world), ncclRemoteError, "rank 0"); /* and no timeout */
    }
}

TEST(window_waits_end_with_a_death_or_an_abort)
{
    DEVICE_JOB(PROCESSES(2), .body = run_wait_on_dead, .killed = BIT(1));
    DEVICE_JOB(PROCESSES(2), .body = run_wait_aborted);
}

/* ---- Failures and endings ---- */

/* Leaves rank 0 with a call on the stream that rank 1 has not made. */
static struct sum begin_alone(struct rank *self, CUstream stream)
{
    struct sum sum = sum_make(self->rank, FEW);
    sum_run(&sum, world, stream);
    if (self->rank == 0)
        CHECK_SUCCESS(sum_issue(&sum, world, stream));
    job_meet(self);
    return sum;
}

static void run_death(struct rank *self)
{
    CUstream stream = gpu_stream();
    begin_alone(self, stream);
    if (self->rank == 1)
        raise(SIGKILL);
    gpu_drain(stream);
    CHECK_RESULT(state_of(world), ncclRemoteError, "rank 1");
}

static void run_mismatch(struct rank *self)
{
    struct sum sum = sum_make(self->rank, FEW + (size_t)self->rank);
    CUstream stream = gpu_stream();
    ncclResult_t result = sum_issue(&sum, world, stream);
    CHECK(result == ncclSuccess || result == ncclInvalidUsage);
    gpu_drain(stream);
    CHECK_RESULT(await_failure(world), ncclInvalidUsage, "rank 1");
    job_meet(self);
}

TEST(a_death_and_a_mismatch_free_the_stream_and_become_the_state)
{
    DEVICE_JOB(PROCESSES(2), .body = run_death, .killed = BIT(1));
    DEVICE_JOB(PROCESSES(2), .body = run_mismatch);
    DEVICE_JOB(THREADS(2), .body = run_mismatch);
}

static void run_late_peer(struct rank *self)
{
    CUstream stream = gpu_stream();
    struct sum sum = begin_alone(self, stream);
    if (self->rank == 1) {
        sleep_ms(BEYOND_GRACE_MS);
        CHECK_SUCCESS(sum_issue(&sum, world, stream));
    }
    CHECK_SUCCESS(ncclCommDestroy(world));
    world = NULL;
    sum_check(&sum, stream);
}

TEST(a_destroy_waits_for_a_late_peer)
{
    DEVICE_JOB(PROCESSES(2), .body = run_late_peer);
}

static void run_stuck(struct rank *self)
{
    CUstream stream = gpu_stream();
    begin_alone(self, stream);
    if (self->rank == 0) {
        int64_t start = now_ms();
        CHECK_SUCCESS(ncclCommAbort(world));
        world = NULL;
        gpu_drain(stream);
        CHECK(now_ms() - start < SCALED(10000, 50000)); /* so it was not the job's deadline */
    }
    job_meet(self);
}

TEST(an_abort_frees_a_stuck_stream)
{
    DEVICE_JOB(PROCESSES(2), .body = run_stuck);
}

static void run_half_captured(struct rank *self)
{
    struct sum sum = sum_make(self->rank, FEW);
    CUstream streams[] = {gpu_stream(), gpu_stream()};
    gpu_capture(streams[0]);
    gpu_fill(sum.recv, 0, FEW, streams[0]);
    for (int first = 0; first < 2; first++) {
        CHECK_SUCCESS(ncclGroupStart());
        CHECK_SUCCESS(sum_issue(&sum, world, streams[first]));
        CHECK_SUCCESS(sum_issue(&sum, world, streams[1 - first]));
        CHECK_RESULT(ncclGroupEnd(), ncclInvalidUsage, "capture");
    }
    CU(cuGraphExecDestroy, gpu_instantiate(streams[0]));
    sum_run(&sum, world, streams[1]);
}

TEST(a_group_cannot_mix_captured_calls_with_others)
{
    DEVICE_JOB(PROCESSES(2), .body = run_half_captured);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_run_on_stream_0_and_on_own_streams),
        cmocka_unit_test(one_thread_drives_two_ranks_on_one_gpu),
        cmocka_unit_test(a_group_waits_for_all_its_streams_and_they_for_it),
        cmocka_unit_test(so_does_a_group_over_two_communicators),
        cmocka_unit_test(the_launch_event_is_recorded),
        cmocka_unit_test(each_replay_reads_a_device_scalar_again),
        cmocka_unit_test(allocated_memory_is_the_devices),
        cmocka_unit_test(a_suspend_frees_gpu_memory),
        cmocka_unit_test(a_suspend_keeps_what_a_graph_needs),
        cmocka_unit_test(window_calls_run_on_a_stream_and_from_a_graph),
        cmocka_unit_test(window_calls_of_all_ranks_come_from_one_thread),
        shm_test(window_pointers_reach_the_peer_even_after_a_suspend),
        cmocka_unit_test(window_registration_takes_unequal_sizes_and_pinned_memory),
        cmocka_unit_test(window_registration_leaves_a_capture_unharmed),
        cmocka_unit_test(window_waits_end_with_a_death_or_an_abort),
        cmocka_unit_test(a_death_and_a_mismatch_free_the_stream_and_become_the_state),
        cmocka_unit_test(a_destroy_waits_for_a_late_peer),
        cmocka_unit_test(an_abort_frees_a_stuck_stream),
        cmocka_unit_test(a_group_cannot_mix_captured_calls_with_others),
    };
    return JOB_MAIN(tests, argc, argv);
}
