/* The order of streams, groups and messages. */
#include <string.h>

#include "cuda/gpu.h"

static covey_status add_bytes(covey_comm *comm, void *data, size_t count, const covey_opts *opts)
{
    return covey_allreduce(comm, data, data, count, COVEY_UINT8, COVEY_SUM, opts);
}

/* ---- Streams ---- */

/* All is enqueued while the first stream stands still, for longer than the deadline. The second
 * call, on another stream, takes the first one's result. */
static void follow_streams(struct rank *self)
{
    CUstream first = gpu_stream(), second = gpu_stream();
    uint8_t *data = gpu_allocate(4096), *copy = gpu_allocate(4096);
    covey_request *request;
    gpu_fill(data, 0, 4096, first);
    gpu_drain(first);
    job_meet(self);
    volatile uint32_t *gate = gpu_gate(first);
    gpu_fill(data, 3, 4096, first);
    CHECK_OK(add_bytes(self->comm, data, 4096, COVEY_OPTS(.stream = first, .timeout_ms = 500)));
    CHECK_OK(add_bytes(self->comm, data, 4096, COVEY_OPTS(.stream = second, .request = &request)));
    CU(cuMemcpyAsync, (CUdeviceptr)copy, (CUdeviceptr)data, 4096, second);
    sleep_ms(600);
    CHECK_STATUS(covey_test(request), COVEY_PENDING);
    job_meet(self);
    gpu_open_gate(gate);
    CHECK_OK(covey_wait(request));
    gpu_drain(second);
    CHECK_EQUAL(gpu_byte(copy + 4095), 3 * self->size * self->size);
}

static void follow_legacy_stream(struct rank *self)
{
    uint8_t *data = gpu_allocate(4096);
    covey_request *request;
    job_meet(self);
    volatile uint32_t *gate = gpu_gate(CU_STREAM_LEGACY);
    gpu_fill(data, 5, 4096, CU_STREAM_LEGACY);
    CHECK_OK(add_bytes(self->comm, data, 4096, COVEY_OPTS(.request = &request)));
    sleep_ms(50);
    CHECK_STATUS(covey_test(request), COVEY_PENDING);
    job_meet(self);
    gpu_open_gate(gate);
    CHECK_OK(covey_wait(request));
    CHECK_OK(add_bytes(self->comm, data, 4096, COVEY_OPTS(.stream = CU_STREAM_LEGACY)));
    gpu_drain(CU_STREAM_LEGACY);
    CHECK_EQUAL(gpu_byte(data), 5 * self->size * self->size);
}

/* More communicators than hardware queues, each with a stream and several calls under way. */
static void use_many_communicators(struct rank *self)
{
    enum { COMMS = 12, CALLS = 3 };
    covey_comm *comms[COMMS];
    struct trial trials[COMMS][CALLS];
    for (int i = 0; i < COMMS; i++) {
        comms[i] = mode_comm(self);
        mode_use(self, true);
        for (int call = 0; call < CALLS; call++)
            trial_open(&trials[i][call], comms[i], RECIPE((enum verb)(i + call), .count = 500));
    }
    for (int call = 0; call < CALLS; call++)
        for (int i = 0; i < COMMS; i++)
            CHECK_OK(trial_issue(&trials[i][call]));
    for (int i = 0; i < COMMS * CALLS; i++)
        trial_conclude(&trials[i / CALLS][i % CALLS]);
    for (int i = 0; i < COMMS; i++)
        CHECK_OK(covey_comm_destroy(comms[i]));
}

/* Receives that wait for nothing yet hold up neither other messages nor collectives. */
static void overtake_messages(struct rank *self)
{
    struct trial late[3];
    int other = 1 - self->rank;
    mode_use(self, false);
    for (int i = 0; i < 3; i++)
        BEGIN(&late[i], self->comm, i == 2 ? DO_RECV_ANY : DO_RECV, NONBLOCKING, .count = 400001,
              .peer = other, .tag = 7, .seed = (uint64_t)i);
    mode_use(self, true);
    sweep_ring(self->comm, 500);
    RUN(self->comm, DO_ALLREDUCE, .count = 500);
    for (int i = 0; i < 3; i++)
        RUN(self->comm, DO_SEND, .count = 400001, .peer = other, .tag = 7, .seed = (uint64_t)i);
    for (int i = 0; i < 3; i++)
        trial_conclude(&late[i]);
    CHECK_EQUAL(late[2].source, other);
}

/* Freeing waits for the stream, inside the driver, and so would any later call of the library's. */
static void free_while_waiting(struct rank *self)
{
    struct trial trial;
    void *spare = gpu_allocate(1 << 22);
    mode_use(self, true);
    trial_open(&trial, self->comm,
               RECIPE(self->rank ? DO_RECV : DO_SEND, .count = 900001, .peer = 1 - self->rank));
    job_meet(self);
    sleep_ms(self->rank ? 0 : 100);
    CHECK_OK(trial_issue(&trial));
    CU(cuMemFree, (CUdeviceptr)spare);
    trial_conclude(&trial);
}

/* Destroying does not cut short what is on a stream and about to end. */
static void destroy_at_once(struct rank *self)
{
    struct trial trial;
    covey_comm *comm = mode_comm(self);
    CUstream stream = mode_use(self, true);
    trial_open(&trial, comm, RECIPE(DO_ALLREDUCE, .count = 5000));
    job_meet(self);
    CHECK_OK(trial_issue(&trial));
    CHECK_OK(covey_comm_destroy(comm));
    gpu_drain(stream);
    trial_check(&trial);
    trial_close(&trial);
}

static void run_orders(struct rank *self)
{
    follow_streams(self);
    follow_legacy_stream(self);
    overtake_messages(self);
    use_many_communicators(self);
    free_while_waiting(self);
    destroy_at_once(self);
}

TEST(processes_keep_order)
{
    MODE_JOB(PROCESSES(2), .body = run_orders);
    SHM_JOB(PEER_PROCESSES(2), .body = run_orders);
    SHM_JOB(MODE(2, 1, "host", "COVEY_GPU_PATH=host"), .body = run_orders);
}

/* On the `host` path a thread would wait in its call, behind the gate that it has yet to open. */
TEST(threads_keep_order)
{
    MODE_JOB(THREADS(2), .body = run_orders);
}

/* ---- One thread that drives several ranks ---- */

enum { DRIVEN = 3 };

static void drive(covey_comm **comms, CUstream *streams, const struct recipe *recipe, bool captured)
{
    struct trial trials[DRIVEN][3];
    for (int rank = 0; rank < DRIVEN; rank++) {
        gpu_use(ON_DEVICE, streams[rank]);
        trial_open(&trials[rank][0], comms[rank], recipe);
        trial_open(&trials[rank][1], comms[rank],
                   RECIPE(DO_RECV, .count = recipe->count, .peer = (rank + DRIVEN - 1) % DRIVEN));
        trial_open(&trials[rank][2], comms[rank],
                   RECIPE(DO_SEND, .count = recipe->count, .peer = (rank + 1) % DRIVEN));
    }
    if (captured)
        gpu_capture(streams[0]);
    CHECK_OK(covey_group_begin());
    for (int i = 0; i < 3 * DRIVEN; i++)
        CHECK_OK(trial_issue(&trials[i / 3][i % 3]));
    CHECK_OK(covey_group_end());
    CUgraphExec graph = captured ? gpu_instantiate(streams[0]) : NULL;
    if (graph)
        CU(cuGraphLaunch, graph, streams[0]);
    for (int i = 0; i < 3 * DRIVEN; i++)
        trial_conclude(&trials[i / 3][i % 3]);
    if (graph)
        CU(cuGraphExecDestroy, graph);
}

static void run_driver(struct rank *self)
{
    const struct mode *mode = self->argument;
    covey_comm *comms[DRIVEN];
    CUstream one = gpu_stream();
    CHECK_OK(covey_group_begin());
    for (int rank = 0; rank < DRIVEN; rank++)
        CHECK_OK(covey_comm_from_id(&self->id, rank, DRIVEN, &self->config, &comms[rank]));
    CHECK_OK(covey_group_end());
    CUstream own[DRIVEN] = {one, gpu_stream(), gpu_stream()}, same[DRIVEN] = {one, one, one};
    EACH_COLLECTIVE (verb) {
        const struct recipe *recipe = RECIPE(verb, .count = 2000, .root = 1, .in_place = verb % 2);
        drive(comms, own, recipe, false);
        drive(comms, (CUstream[DRIVEN]){0}, recipe, false);
        if (strcmp(mode->path, "meet") == 0 || verb == DO_ALLREDUCE) {
            drive(comms, same, recipe, false);
            drive(comms, same, recipe, true);
        }
    }
    for (int rank = 0; rank < DRIVEN; rank++)
        CHECK_OK(covey_comm_destroy(comms[rank]));
}

TEST(one_thread_drives_all_ranks)
{
    MODE_JOB(THREADS(1), .bare = true, .body = run_driver);
    SHM_JOB(PEER_THREADS(1), .bare = true, .body = run_driver);
}

/* ---- Staging ---- */

/* The first long call of one rank cannot wait for the other's, which comes after a message. */
static void run_late_growth(struct rank *self)
{
    struct trial trial;
    mode_use(self, false);
    if (self->rank == 1)
        RUN(self->comm, DO_RECV, .count = 1);
    BEGIN(&trial, self->comm, DO_ALLREDUCE, NONBLOCKING, .count = 1500001);
    gpu_use(PAGEABLE, NULL);
    if (self->rank == 0)
        RUN(self->comm, DO_SEND, .count = 1, .peer = 1);
    trial_conclude(&trial);
    mode_use(self, false);
    RUN(self->comm, DO_ALLREDUCE, .count = 1500001);
    RUN(self->comm, DO_ALLREDUCE, .count = 2500001);
}

TEST(staging_grows_without_waiting_for_peers)
{
    MODE_JOB(PROCESSES(2), .body = run_late_growth);
    job_assert_logged("(1500001 x", "in slices of 1.9 MiB");
    job_assert_logged("(2500001 x", "in slices of 48 MiB");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(processes_keep_order),
        shm_test(threads_keep_order),
        cmocka_unit_test(one_thread_drives_all_ranks),
        shm_test(staging_grows_without_waiting_for_peers),
    };
    return JOB_MAIN(tests, argc, argv);
}
