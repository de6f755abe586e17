/* Collectives with covey_opts.window, against the same reference as any other. */
#include "api/recovery.h"
#include "support/dice.h"
#include "support/sweep.h"
#include "support/window_rig.h"

enum { THRESHOLD = 16 << 10, SLICE = 128 << 10, ARENA = 4 << 20 };

#define LOGGED "COVEY_DEBUG=info"

static const enum verb windowed[] = {DO_ALLREDUCE, DO_REDUCE_SCATTER, DO_ALLGATHER, DO_BROADCAST,
                                     DO_ALLTOALL};

static size_t threshold_of(enum verb verb)
{
    return verb == DO_ALLREDUCE ? 512 << 10 : THRESHOLD;
}

/* ---- Trials whose buffers lie in a window, at other offsets on each rank ---- */

static _Thread_local struct arena {
    struct rig rig;
    size_t used;
    int buffers;
} arena;

static void *arena_allocate(size_t bytes)
{
    if (arena.buffers++ == 0)
        arena.used = 192 * (size_t)arena.rig.rank;
    char *buffer = arena.rig.part + arena.used;
    arena.used += (bytes + 63) / 64 * 64;
    CHECK(arena.used <= arena.rig.bytes);
    return buffer;
}

static void arena_release(UNUSED void *buffer)
{
    arena.buffers--;
}

static void arena_open(struct rank *self, enum backing backing)
{
    struct venue venue = host_venue(backing);
    rig_open(&arena.rig, self, &venue, ARENA);
    trial_use(&(struct place){arena_allocate, arena_release, host_place.copy,
                              .window = arena.rig.window});
}

static void run_drawn(covey_comm *comm, enum verb verb, size_t bytes, uint64_t seed)
{
    uint64_t dice = dice_mix(seed, bytes * VERBS + verb);
    struct recipe recipe = sweep_draw(&dice, verb, 0, covey_size(comm));
    recipe.count = bytes / reference_size(recipe.dtype);
    recipe.in_place = seed % 2 && verb != DO_ALLTOALL;
    recipe.offset += covey_rank(comm);
    trial_run(comm, &recipe);
}

static void assert_windowed(enum verb verb)
{
    char name[32];
    snprintf(name, sizeof name, ": %s #", verbs[verb].name);
    job_assert_logged(name, "runs windowed");
}

/* ---- Results ---- */

/* An allreduce is cut into the ranks' shares first. */
static void edges(struct rank *self)
{
    arena_open(self, *(const enum backing *)self->argument);
    for (size_t i = 0; i < COUNT_OF(windowed); i++) {
        size_t least = threshold_of(windowed[i]);
        size_t slices = windowed[i] == DO_ALLREDUCE ? 2 * (size_t)self->size * SLICE : SLICE;
        size_t sizes[] = {least - 8, least, least + 8, slices, slices + 8, slices + SLICE + 136};
        for (size_t size = 0; size < COUNT_OF(sizes); size++)
            run_drawn(self->comm, windowed[i], sizes[size], size + (size_t)self->size);
    }
    rig_close(&arena.rig);
}

TEST(sizes_around_the_threshold_and_the_slices)
{
    JOB(2, edges, &(enum backing){POOLED}, .env = LOGGED);
    for (size_t i = 0; i < COUNT_OF(windowed); i++)
        assert_windowed(windowed[i]);
    JOB(3, edges, &(enum backing){ALLOCATED}, .threads = ALL_THREADS, .env = LOGGED);
    assert_windowed(DO_ALLREDUCE);
    JOB(5, edges, &(enum backing){ALLOCATED}, .env = LOGGED);
    assert_windowed(DO_ALLREDUCE);
}

/* Their notices go by channels that the other collectives use too. */
static void long_calls(struct rank *self)
{
    arena_open(self, ALLOCATED);
    for (size_t i = 0; i < COUNT_OF(windowed); i++) {
        RUN(self->comm, windowed[i], NONBLOCKING, COVEY_INT64, .count = i ? 120001 : 500001,
            .in_place = i == 0);
        EACH_COLLECTIVE (verb)
            run_drawn(self->comm, verb, verb % 2 ? 64 : THRESHOLD, i);
    }
    rig_close(&arena.rig);
}

TEST(long_calls_between_other_collectives)
{
    JOB(2, long_calls, .env = LOGGED);
    assert_windowed(DO_ALLREDUCE);
}

static void types(struct rank *self)
{
    int turn = 0;
    arena_open(self, ALLOCATED);
    EACH_DTYPE (dtype)
        EACH_OP (op)
            if (reference_applies(op, dtype) && ++turn)
                RUN(self->comm, op == COVEY_AVG ? DO_ALLREDUCE : DO_REDUCE_SCATTER, BLOCKING, dtype,
                    op,
                    threshold_of(op == COVEY_AVG ? DO_ALLREDUCE : DO_REDUCE_SCATTER) /
                            reference_size(dtype) +
                        3,
                    .in_place = turn % 2, .offset = self->rank, .seed = (uint64_t)turn);
    rig_close(&arena.rig);
}

TEST(every_type_and_op)
{
    JOB(3, types, .env = LOGGED);
    assert_windowed(DO_ALLREDUCE);
    assert_windowed(DO_REDUCE_SCATTER);
}

static void persistent(struct rank *self)
{
    struct trial trial;
    arena_open(self, POOLED);
    trial_open(&trial, self->comm, RECIPE(DO_ALLGATHER, PERSISTENT, .count = SLICE / 4 + 1));
    for (int run = 0; run < 5; run++) {
        CHECK_OK(trial_attempt(&trial));
        trial_check(&trial);
        trial_refill(&trial);
    }
    trial_close(&trial);
    rig_close(&arena.rig);
}

TEST(a_persistent_allgather)
{
    JOB(3, persistent, .env = LOGGED);
    assert_windowed(DO_ALLGATHER);
}

/* Each has one buffer that need not lie in the window, and a broadcast has one only at its root. */
static void private_buffers(struct rank *self)
{
    enum { N = THRESHOLD };
    char own[2 * N];
    arena_open(self, ALLOCATED);
    const struct rig *rig = &arena.rig;
    const covey_opts *opts = COVEY_OPTS(.window = rig->window);
    memset(own, 1 + self->rank, N);
    CHECK_OK(covey_allgather(self->comm, own, rig->part, N, COVEY_INT8, opts));
    CHECK_OK(covey_reduce_scatter(self->comm, rig->part, own, N, COVEY_INT8, COVEY_SUM, opts));
    rig_check_set(rig, own, 2 * (1 + self->rank), N);
    CHECK_OK(covey_alltoall(self->comm, rig->part, own, N, COVEY_INT8, opts));
    rig_check_set(rig, own, 1 + self->rank, sizeof own);
    CHECK_OK(
        covey_broadcast(self->comm, self->rank ? own : rig->part, own, N, COVEY_INT8, 0, opts));
    rig_check_set(rig, own, 1, N);
    rig_close(&arena.rig);
}

TEST(the_other_buffer_may_be_private)
{
    JOB(2, private_buffers, .env = LOGGED);
    for (size_t i = 1; i < COUNT_OF(windowed); i++)
        assert_windowed(windowed[i]);
}

static void staged(struct rank *self)
{
    const enum backing *backing = self->argument;
    arena_open(self, backing ? *backing : ALLOCATED);
    for (size_t i = 0; i < COUNT_OF(windowed); i++)
        run_drawn(self->comm, windowed[i], threshold_of(windowed[i]) - (backing ? 0 : 8), i);
    rig_close(&arena.rig);
}

static void assert_staged(void)
{
    job_assert_logged("allreduce #", " runs ");
    assert_null(strstr(job_log(), "runs windowed"));
}

TEST(small_calls_and_parts_that_are_not_mapped_are_staged)
{
    JOB(2, staged, .env = LOGGED);
    assert_staged();
    JOB(3, staged, &(enum backing){MIXED}, .env = LOGGED);
    assert_staged();
    JOB(3, staged, &(enum backing){ALLOCATED}, .env = LOGGED, .network = "tcp");
    assert_staged();
}

/* ---- Failures ---- */

struct difference {
    enum verb verb;
    bool has_window;
};

/* Rank 1 passes a second window on the same memory, or none. */
static void differ(struct rank *self)
{
    const struct difference *difference = self->argument;
    struct trial trial;
    covey_window *second;
    arena_open(self, POOLED);
    CHECK_OK(covey_window_register(self->comm, arena.rig.part, ARENA, &second));
    trial_open(&trial, self->comm,
               RECIPE(difference->verb, .count = threshold_of(difference->verb) / 4));
    if (self->rank == 1)
        trial.arguments.opts.window = difference->has_window ? second : NULL;
    CHECK_STATUS(trial_attempt(&trial), COVEY_ERR_MISMATCH,
                 difference->has_window ? "another window" : "on a window");
    trial_check_bounds(&trial);
    trial_close(&trial);
    CHECK_OK(covey_window_free(second));
    rig_close(&arena.rig);
}

TEST(another_window_or_none_on_one_rank_is_a_mismatch)
{
    for (size_t i = 0; i < 2 * COUNT_OF(windowed); i++)
        JOB(3, differ, &(struct difference){windowed[i / 2], i % 2});
}

enum mishap { DIES, FREEZES, REVOKES };

struct accident {
    enum mishap mishap;
    int microseconds;
};

enum { WORDS = ARENA / 8 };

/* Plain sums, so that the ranks spend their time in the call. A rank that fails overwrites its
 * buffers at once, as it may, while its peers may still be reading them. */
static covey_status sum_once(struct rank *self, uint32_t turn, const struct accident *accident)
{
    uint32_t *send = (uint32_t *)(void *)arena.rig.part, *recv = send + WORDS;
    covey_request *request;
    bool revokes = accident->mishap == REVOKES && self->rank == 2 && turn == 2;
    for (uint32_t i = 0; i < WORDS; i++)
        send[i] = turn + i;
    covey_status status =
        covey_allreduce(self->comm, send, recv, WORDS, COVEY_UINT32, COVEY_SUM,
                        COVEY_OPTS(.window = arena.rig.window, .request = &request,
                                   .timeout_ms = accident->mishap == FREEZES ? BRIEF_MS : 0));
    if (revokes) {
        usleep((unsigned)accident->microseconds);
        CHECK_OK(covey_comm_revoke(self->comm));
    }
    if (status == COVEY_OK)
        status = covey_wait(request);
    if (status != COVEY_OK)
        memset(send, 0xff, 2 * sizeof *send * WORDS);
    for (uint32_t i = 0; status == COVEY_OK && i < WORDS; i++)
        CHECK_EQUAL(recv[i], 3 * (turn + i));
    return status;
}

static void midway(struct rank *self)
{
    static const covey_status outcomes[] = {
        [DIES] = COVEY_ERR_PEER_LOST, [FREEZES] = COVEY_ERR_TIMEOUT, [REVOKES] = COVEY_ERR_REVOKED};
    const struct accident *accident = self->argument;
    pid_t victim = pid_of(self, 2);
    covey_status status = COVEY_OK;
    arena_open(self, ALLOCATED);
    for (uint32_t turn = 0; status == COVEY_OK; turn++) {
        if (turn == 2 && self->rank == 2 && accident->mishap != REVOKES)
            signal_in(accident->mishap == DIES ? SIGKILL : SIGSTOP, accident->microseconds);
        status = sum_once(self, turn, accident);
    }
    CHECK_STATUS(status, outcomes[accident->mishap], "rank 2");
    if (accident->mishap == FREEZES && self->rank == 0)
        thaw(victim);
    rig_close(&arena.rig);
}

TEST(a_peer_that_is_lost_midway_gives_an_error_and_never_a_wrong_result)
{
    for (int microseconds = 100; microseconds < 5000; microseconds *= 2) {
        JOB(3, midway, &(struct accident){DIES, microseconds}, .killed = BIT(2));
        JOB(3, midway, &(struct accident){REVOKES, microseconds});
    }
    JOB(3, midway, &(struct accident){FREEZES, 1500}, .env = LOGGED);
    assert_windowed(DO_ALLREDUCE);
}

/* Rank 1 opens the call and freezes. Rank 0 then joins it, times out and overwrites its input. */
static void thaw_into_rubbish(struct rank *self)
{
    struct trial trial;
    pid_t victim = pid_of(self, 1);
    arena_open(self, ALLOCATED);
    trial_open(
        &trial, self->comm,
        RECIPE(DO_BROADCAST, NONBLOCKING, .count = SLICE, .timeout_ms = self->rank ? 0 : 100));
    if (self->rank == 0)
        await_freezing(victim);
    CHECK_OK(trial_issue(&trial));
    if (self->rank == 1)
        raise(SIGSTOP);
    CHECK_STATUS(trial_finish(&trial), COVEY_ERR_TIMEOUT, "rank 1");
    memset(arena.rig.part, 0xff, ARENA);
    if (self->rank == 0)
        thaw(victim);
    trial_close(&trial);
    rig_close(&arena.rig);
}

TEST(a_rank_that_thaws_does_not_trust_what_it_reads)
{
    JOB(2, thaw_into_rubbish, .env = LOGGED);
    assert_windowed(DO_BROADCAST);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_around_the_threshold_and_the_slices),
        cmocka_unit_test(long_calls_between_other_collectives),
        cmocka_unit_test(every_type_and_op),
        cmocka_unit_test(a_persistent_allgather),
        cmocka_unit_test(the_other_buffer_may_be_private),
        cmocka_unit_test(small_calls_and_parts_that_are_not_mapped_are_staged),
        cmocka_unit_test(another_window_or_none_on_one_rank_is_a_mismatch),
        cmocka_unit_test(a_peer_that_is_lost_midway_gives_an_error_and_never_a_wrong_result),
        cmocka_unit_test(a_rank_that_thaws_does_not_trust_what_it_reads),
    };
    return JOB_MAIN(tests, argc, argv);
}
