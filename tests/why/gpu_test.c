/* Work on streams and in graphs is recorded as the GPU runs it. */
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "cuda/gpu.h"
#include "why/asking.h"
#include "why/visits.h"

enum { COUNT = 5000, EAGER = 5, REPLAYS = 40 };

struct work {
    covey_comm *comm;
    CUstream stream;
    float *data;
};

static struct work begin_work(struct rank *self)
{
    struct work work = {self->comm, mode_use(self, true), gpu_allocate(COUNT * sizeof(float))};
    gpu_fill(work.data, 0, COUNT * sizeof(float), work.stream);
    gpu_drain(work.stream);
    return work;
}

static void sum(const struct work *work, size_t count)
{
    CHECK_OK(
        covey_allreduce(work->comm, work->data, work->data, count, COVEY_FLOAT32, COVEY_SUM,
                        COVEY_OPTS(.stream = work->stream, .origin = "model.py:7 in forward")));
}

static CUgraphExec capture_sum(const struct work *work)
{
    gpu_capture(work->stream);
    sum(work, COUNT);
    return gpu_instantiate(work->stream);
}

static void finish(const struct work *work)
{
    gpu_drain(work->stream);
    CHECK_OK(covey_comm_flush(work->comm));
}

static void count_replays(struct rank *self)
{
    const char *link = strcmp(((const struct mode *)self->argument)->path, "host") ? "cuda" : "shm";
    struct work work = begin_work(self);
    CUgraphExec graph = capture_sum(&work);
    for (int i = 0; i < EAGER; i++)
        sum(&work, 16);
    finish(&work);
    struct kept kept = recorded(self->comm, "allreduce");
    CHECK(kept.last.status == COVEY_OK && strcmp(kept.origin, "model.py:7 in forward") == 0);
    for (int i = 0; i < REPLAYS; i++)
        CU(cuGraphLaunch, graph, work.stream);
    finish(&work);
    covey_counter sums = counted(self->comm, "allreduce", link);
    CHECK_EQUAL(sums.calls, EAGER + REPLAYS);
    CHECK_EQUAL(sums.bytes, (EAGER * 16 + REPLAYS * COUNT) * sizeof(float));
    kept = recorded(self->comm, "allreduce");
    CHECK(kept.count >= EAGER + REPLAYS && kept.last.count == COUNT && kept.algorithm[0]);
    CHECK(kept.last.started_ns < kept.last.ended_ns &&
          kept.last.ended_ns - kept.last.started_ns < 30000000000);
    CHECK(llabs(kept.last.ended_ns / 1000000000 - time(NULL)) < 60);
    CU(cuGraphExecDestroy, graph);
}

TEST(every_replay_is_counted_and_recorded)
{
    MODE_JOB(PROCESSES(2), .body = count_replays);
    MODE_JOB(PEER_THREADS(2), .body = count_replays);
    MODE_JOB(MODE(2, 1, "host", "COVEY_GPU_PATH=host"), .body = count_replays);
}

/* Rank 1 has made its call, and its stream is held up by earlier work. */
static void hold_up_a_stream(struct rank *self)
{
    struct work work = begin_work(self);
    sum(&work, 16);
    finish(&work);
    volatile uint32_t *gate = self->rank == 1 ? gpu_gate(work.stream) : NULL;
    sum(&work, 16);
    if (gate) {
        await_verdict("rank 1 (pid", "it has enqueued the call, but its stream has not come to it");
        gpu_open_gate(gate);
    }
    finish(&work);
}

TEST(a_stream_that_is_held_up_is_named)
{
    MODE_JOB(PROCESSES(3), .body = hold_up_a_stream);
}

static void skip_a_replay(struct rank *self)
{
    struct work work = begin_work(self);
    CUgraphExec graph = capture_sum(&work);
    for (int i = 0; i < 3; i++) {
        if (i == 2 && self->rank == 1)
            await_verdict("rank 1 (pid", "from a graph, the GPU's turn 3");
        CU(cuGraphLaunch, graph, work.stream);
        finish(&work);
    }
    CU(cuGraphExecDestroy, graph);
}

TEST(a_rank_that_does_not_replay_is_named)
{
    MODE_JOB(PROCESSES(3), .body = skip_a_replay);
}

static void overflow(struct rank *self)
{
    struct work work = begin_work(self);
    sum(&work, COUNT);
    finish(&work);
    gpu_copy(work.data + 4321, &(float){self->rank == 1 ? NAN : INFINITY}, sizeof(float));
    for (int i = 0; i < 2; i++)
        sum(&work, COUNT);
    finish(&work);
    if (self->rank == 0)
        await_verdict("rank 1 (pid",
                      "had the first NaN: it is element 4321 of its input to allreduce #2");
    job_meet(self);
}

TEST(a_kernel_finds_the_first_nan)
{
    MODE_JOB(MODE(3, 1, "turns", "COVEY_CHECK_NAN=on"), .body = overflow);
    MODE_JOB(MODE(3, 3, "meet", "COVEY_CHECK_NAN=on"), .body = overflow);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_replay_is_counted_and_recorded),
        cmocka_unit_test(a_stream_that_is_held_up_is_named),
        cmocka_unit_test(a_rank_that_does_not_replay_is_named),
        cmocka_unit_test(a_kernel_finds_the_first_nan),
    };
    return JOB_MAIN(tests, argc, argv);
}
