/* Windows on a GPU: every wait ends, whatever becomes of the peers or the communicator. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cuda/stage.h"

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
        stage_launch(&w->s, ROLE_TAKE, 1, 1);
    else
        CHECK_OK(covey_take_signal(w->s.rig.window, 0, 1, &opts));
    if (w->way == IN_A_REPLAY)
        CU(cuGraphLaunch, w->graph = gpu_instantiate(w->s.stream), w->s.stream);
}

static void waiting_end(struct waiting *w, covey_status status, const char *phrase)
{
    if (w->way == IN_A_KERNEL)
        stage_check(&w->s, 1, status, 0);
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
        stage_check(&w.s, 1, COVEY_ERR_STALE, 0);
    if (w.request)
        CHECK_STATUS(covey_wait(w.request), COVEY_ERR_STALE, "shrunk");
    if (w.graph)
        CU(cuGraphLaunch, w.graph, w.s.stream);
    stage_launch(&w.s, ROLE_TAKE, 1, 1);
    stage_check(&w.s, 1, COVEY_ERR_STALE, 0);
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
    stage_launch(&w.s, ROLE_TAKE, 1, 1);
    CHECK_OK(covey_comm_shrink(w.s.rig.comm, NULL, 0, NULL, &successor));
    gpu_open_gate(gate);
    stage_check(&w.s, 1, COVEY_ERR_STALE, 0);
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

TEST(reading_a_freed_part_fails)
{
    WINDOW_JOB(THREADS(2), .body = read_too_late);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_wait_ends),
        cmocka_unit_test(every_wait_goes_stale_in_a_shrink),
        cmocka_unit_test(calls_that_a_shrink_overtakes_spare_the_parent),
        cmocka_unit_test(a_shrink_frees_nothing_while_a_kernel_may_wait),
        cmocka_unit_test(a_wait_names_a_dead_peer),
        shm_test(a_kernel_does_not_wait_for_a_frozen_peer),
        cmocka_unit_test(reading_a_freed_part_fails),
    };
    return JOB_MAIN(tests, argc, argv);
}
