/* Windows on a GPU, in users' kernels and in graphs. */
#include <stdlib.h>
#include <string.h>

#include "cuda/stage.h"

/* ---- Kernels ---- */

static void pass_rounds(struct rank *self)
{
    struct stage s;
    unsigned lanes = ON_STANDIN(1, LANES);
    uint64_t rounds = gpu_is_standin() || job_network_has_tcp() ? 2000 : 1000000 / LANES;
    stage_open(&s, self, self->comm, (size_t)lanes * LANE_BYTES);
    stage_launch(&s, ROLE_ROUNDS, rounds, lanes);
    stage_check(&s, lanes, COVEY_OK, rounds);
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
            stage_launch(s, ROLE_COUNT, 5, 1);
            stage_check(s, 1, COVEY_OK, 1);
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
    stage_launch(&s, ROLE_MISUSE, 0, 1);
    stage_check(&s, 1, COVEY_OK, 13);
    rig_barrier(&s.rig);
    rig_check_set(&s.rig, s.rig.part, 0, TRANSFER_BYTES);
    job_meet(self);
    stage_launch(&s, ROLE_TRANSFERS, cases, 1);
    stage_check(&s, 1, COVEY_OK, 3 * cases);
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
        stage_launch(&s, ROLE_TAKE, 1, 1);
    job_meet(self);
    if (self->rank == 0) {
        stage_check(&s, 1, COVEY_OK, 0);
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
    stage_launch(&s, ROLE_COUNT, 1, 1);
    CUgraphExec graph = gpu_instantiate(s.stream);
    for (uint64_t turn = 0; turn < 5; turn++) {
        rig_draw(rig, rig->part + MIB, turn * 100 + (uint64_t)rig->rank, MIB);
        job_meet(self);
        CU(cuGraphLaunch, graph, s.stream);
        stage_check(&s, 1, COVEY_OK, 1);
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

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        shm_test(a_million_rounds_among_threads),
        cmocka_unit_test(a_million_rounds_among_processes),
        cmocka_unit_test(kernels_make_every_call),
        shm_test(proxies_serve_where_ipc_is_refused),
        shm_test(a_waiting_kernel_serves_its_own_inbox),
        cmocka_unit_test(graphs_replay_calls_and_keep_their_windows),
    };
    return JOB_MAIN(tests, argc, argv);
}
