/* Collectives on a GPU's window. Each must give the bits of the same call on private buffers. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/gpu.h"
#include "support/reference.h"

#define KIB ((size_t)1024)
#define MARGIN 256
#define CANARY 0xa5

struct bench {
    covey_comm *comm;
    covey_window *window;
    CUstream stream;
    int rank, size;
    size_t room;                /* of each buffer */
    char *shared[2], *plain[2]; /* the input and the output */
    char *seen[2];
};

struct collective {
    enum verb verb;
    size_t count; /* of bfloat16 */
    bool in_place;
};

/* The buffers lie at other offsets on each rank. */
static struct bench bench_open(struct rank *self, size_t room)
{
    struct bench b = {self->comm, NULL,       mode_use(self, true),
                      self->rank, self->size, room + MARGIN};
    char *part;
    CHECK_OK(covey_window_alloc(b.comm, 2 * b.room + 2 * (size_t)MARGIN, &b.window));
    CHECK_OK(covey_window_pointer(b.window, b.rank, (void **)&part));
    for (size_t i = 0; i < 2; i++) {
        b.shared[i] = part + i * (b.room + MARGIN) + 2 * (size_t)b.rank;
        b.plain[i] = gpu_allocate(b.room);
        b.seen[i] = check_alloc(b.room);
    }
    return b;
}

static void bench_close(const struct bench *b)
{
    CHECK_OK(covey_window_free(b->window));
    free(b->seen[0]);
    free(b->seen[1]);
}

static covey_status issue(const struct bench *b, struct collective c, char *const *buffers,
                          const covey_opts *opts)
{
    const covey_dtype type = COVEY_BFLOAT16;
    char *send = buffers[c.in_place], *recv = buffers[1];
    switch (c.verb) {
    case DO_ALLREDUCE:
        return covey_allreduce(b->comm, send, recv, c.count, type, COVEY_AVG, opts);
    case DO_REDUCE_SCATTER:
        return covey_reduce_scatter(b->comm, send, recv, c.count, type, COVEY_SUM, opts);
    case DO_ALLGATHER:
        return covey_allgather(b->comm, send, recv, c.count, type, opts);
    case DO_BROADCAST:
        return covey_broadcast(b->comm, send, recv, c.count, type, b->size - 1, opts);
    default:
        return covey_alltoall(b->comm, send, recv, c.count, type, opts);
    }
}

static covey_status issue_shared(const struct bench *b, struct collective c)
{
    return issue(b, c, b->shared, COVEY_OPTS(.stream = b->stream, .window = b->window));
}

static void stock(const struct bench *b, struct collective c, uint64_t seed)
{
    enum { PERIOD = 1009 };
    uint16_t *elements = (uint16_t *)(void *)b->seen[0];
    for (size_t i = 0; i < b->room / 2; i++)
        elements[i] = i < PERIOD ? (uint16_t)reference_input(COVEY_BFLOAT16, seed + i, b->rank)
                                 : elements[i - PERIOD];
    gpu_fill(b->shared[1], CANARY, b->room, b->stream);
    gpu_fill(b->plain[1], CANARY, b->room, b->stream);
    gpu_drain(b->stream);
    gpu_copy(b->shared[c.in_place], elements, b->room);
    gpu_copy(b->plain[c.in_place], elements, b->room);
}

static void compare(const struct bench *b)
{
    gpu_drain(b->stream);
    CHECK_OK(covey_comm_status(b->comm));
    gpu_copy(b->seen[0], b->shared[1], b->room);
    gpu_copy(b->seen[1], b->plain[1], b->room);
    CHECK(memcmp(b->seen[0], b->seen[1], b->room) == 0);
}

/* In place, each of several calls in a row feeds on the last. */
static void run(const struct bench *b, struct collective c, int calls)
{
    check_note("%s of %zu, %d times", verbs[c.verb].name, c.count, calls);
    stock(b, c, c.count);
    for (int i = 0; i < calls; i++)
        CHECK_OK(issue_shared(b, c));
    for (int i = 0; i < calls; i++)
        CHECK_OK(issue(b, c, b->plain, COVEY_OPTS(.stream = b->stream)));
    compare(b);
}

static const enum verb all[] = {DO_ALLREDUCE, DO_REDUCE_SCATTER, DO_ALLGATHER, DO_BROADCAST,
                                DO_ALLTOALL};

static void assert_windowed(enum verb verb)
{
    char name[32];
    snprintf(name, sizeof name, ": %s #", verbs[verb].name);
    SHM_LOGGED(name, "runs windowed");
}

static void every_kind(struct rank *self)
{
    size_t count = 128 * KIB + 3;
    struct bench b = bench_open(self, 2 * count * (size_t)self->size);
    CHECK_STATUS(covey_comm_supports(b.comm, COVEY_WINDOW_COLLECTIVES),
                 job_network_has_tcp() ? COVEY_ERR_UNSUPPORTED : COVEY_OK);
    for (size_t i = 0; i < COUNT_OF(all); i++)
        run(&b, (struct collective){all[i], count}, 1);
    run(&b, (struct collective){DO_ALLREDUCE, count, true}, 5);
    bench_close(&b);
}

TEST(every_kind_gives_the_same_bits)
{
    SHM_JOB(PEER_THREADS(3), .body = every_kind);
    for (size_t i = 0; i < COUNT_OF(all); i++)
        assert_windowed(all[i]);
    MODE_JOB(PROCESSES(3), .body = every_kind);
    SHM_LOGGED("runs windowed", "one rank works for all");
    SHM_JOB(THREADS(2), .body = every_kind);
}

/* Small staged calls take the pools' halves in turn too. */
static void interleave(struct rank *self)
{
    struct collective large = {DO_ALLREDUCE, 128 * KIB, true}, small = {DO_ALLREDUCE, 99, true};
    struct bench b = bench_open(self, 2 * large.count);
    stock(&b, large, 1);
    for (int i = 0; i < 12; i++)
        CHECK_OK(issue_shared(&b, i % 3 ? large : small));
    for (int i = 0; i < 12; i++)
        CHECK_OK(issue(&b, i % 3 ? large : small, b.plain, COVEY_OPTS(.stream = b.stream)));
    compare(&b);
    gpu_capture(b.stream);
    CHECK_OK(issue_shared(&b, large));
    CUgraphExec graph = gpu_instantiate(b.stream);
    for (uint64_t seed = 0; seed < 3; seed++) {
        stock(&b, large, seed);
        CU(cuGraphLaunch, graph, b.stream);
        CHECK_OK(issue(&b, large, b.plain, COVEY_OPTS(.stream = b.stream)));
        compare(&b);
    }
    CU(cuGraphExecDestroy, graph);
    bench_close(&b);
}

TEST(between_staged_calls_and_from_a_graph)
{
    MODE_JOB(PROCESSES(2), .body = interleave);
    assert_windowed(DO_ALLREDUCE);
}

static void long_persistent_allgather(struct rank *self)
{
    struct collective c = {DO_ALLGATHER, 16 * KIB * KIB};
    struct bench b = bench_open(self, 4 * c.count);
    covey_request *request;
    stock(&b, c, 0);
    CHECK_OK(issue(&b, c, b.shared,
                   COVEY_OPTS(.window = b.window, .request = &request, .persistent = 1)));
    for (int i = 0; i < 2; i++) {
        CHECK_OK(covey_start(request));
        CHECK_OK(covey_wait(request));
    }
    CHECK_OK(covey_request_free(request));
    CHECK_OK(issue(&b, c, b.plain, NULL));
    compare(&b);
    bench_close(&b);
}

TEST(processes_skip_the_staging_of_a_long_allgather)
{
    MODE_JOB(PROCESSES(2), .body = long_persistent_allgather);
    assert_windowed(DO_ALLGATHER);
}

static void other_window(struct rank *self)
{
    struct collective c = {DO_ALLREDUCE, 128 * KIB};
    struct bench two[] = {bench_open(self, 2 * c.count), bench_open(self, 2 * c.count)};
    const struct bench *b = &two[self->rank];
    stock(b, c, 0);
    CHECK_STATUS(issue(b, c, b->shared, COVEY_OPTS(.window = b->window)), COVEY_ERR_MISMATCH,
                 "passes another window");
    CHECK_EQUAL(gpu_byte(b->shared[1]), CANARY);
    bench_close(&two[0]);
    bench_close(&two[1]);
}

TEST(another_window_is_a_mismatch)
{
    MODE_JOB(PROCESSES(2), .body = other_window);
    MODE_JOB(PEER_THREADS(2), .body = other_window);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_gives_the_same_bits),
        shm_test(between_staged_calls_and_from_a_graph),
        shm_test(processes_skip_the_staging_of_a_long_allgather),
        shm_test(another_window_is_a_mismatch),
    };
    return JOB_MAIN(tests, argc, argv);
}
