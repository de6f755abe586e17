/* The tables of one-sided calls, on host memory. */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "chaos/leftovers.h"
#include "plugin/crew.h"

#define PART (300 * KIB + 8)

/* Every rank gets a part from each, itself too, and then puts its own back and flushes. */
static void get_and_flush(struct rank *self, const struct crew *crew)
{
    size_t bytes = (size_t)self->size * PART;
    char *own = check_alloc(PART), *got = check_alloc(bytes);
    void *source = crew_register(crew, own, PART, NCCL_PTR_HOST),
         *parts = crew_register(crew, got, bytes, NCCL_PTR_HOST), *requests[2 * JOB_MAX_RANKS];
    for (uint64_t puts = 0; puts < 2; puts++) {
        pattern_fill(own, PART, 2 * (uint64_t)self->rank + puts);
        crew_meet(self, crew);
        for (int rank = 0; rank < self->size; rank++) {
            struct at part = {parts, (uint64_t)(puts ? self->rank : rank) * PART};
            NCCL((puts ? crew_put : crew_get)(crew, (struct at){source}, part, PART, rank,
                                              &requests[rank]));
            NCCL(crew->ending.iflush(crew->queues, 0, parts, (uint32_t)rank,
                                     &requests[self->size + rank]));
        }
        for (int i = 2 * self->size - 1; i >= 0; i--)
            NCCL(crew_await(crew, requests[i]));
        crew_meet(self, crew);
        for (int rank = 0; rank < self->size; rank++)
            CHECK(pattern_holds(got + (size_t)rank * PART, PART, 2 * (uint64_t)rank + puts));
    }
    crew_meet(self, crew);
    NCCL(crew->setup.deregMrSym(crew->team, source));
    NCCL(crew->setup.deregMrSym(crew->team, parts));
    free(own);
    free(got);
}

/* Orders are numbered from eight below the wrap, so every pair of ranks passes it. */
static void use_each_version(struct rank *self)
{
    struct holdings before = {0};
    for (int version = 14; version <= 15; version++) {
        struct crew crew = crew_start(self, version, 0);
        crew_pass_round(self, &crew, 30, MIB);
        get_and_flush(self, &crew);
        crew_end(&crew);
        if (version == 14)
            before.descriptors = holdings_count().descriptors;
        holdings_check(&before);
    }
}

TEST(each_version_puts_signals_gets_and_flushes)
{
    PLUGIN_JOB(.size = 3, .body = use_each_version, .env = WITH_RMA);
    assert_link_logged();
}

/* After the registration rank 1 only reads its memory. */
static void leave_the_target_alone(struct rank *self)
{
    struct crew crew = crew_start(self, 14, 0);
    size_t bytes = 6 * MIB;
    char *data = check_alloc(2 * bytes + 8);
    _Atomic uint64_t *signal = (void *)(data + 2 * bytes);
    pattern_fill(data, bytes, (uint64_t)self->rank);
    void *window = crew_register(&crew, data, 2 * bytes + 8, NCCL_PTR_HOST), *request;
    if (self->rank == 0) {
        NCCL(crew_get(&crew, (struct at){window}, (struct at){window, bytes}, bytes, 1, &request));
        NCCL(crew_await(&crew, request));
        NCCL(crew_signal(&crew, (struct at){window}, (struct at){window, bytes}, bytes, 1,
                         (struct at){window, 2 * bytes}, 0, &request));
        NCCL(crew_await(&crew, request));
    }
    while (self->rank == 1 && !*signal)
        sleep_ms(1);
    CHECK(pattern_holds(data + bytes, bytes, (uint64_t)!self->rank));
    crew_end(&crew); /* which deregisters the window */
    free(data);
}

TEST(the_target_need_make_no_call)
{
    PLUGIN_JOB(.size = 2, .body = leave_the_target_alone, .env = WITH_RMA);
}

static void call_badly(struct rank *self)
{
    struct crew crew = crew_start(self, 15, 0);
    static uint64_t words[8];
    int other = !self->rank;
    void *window = &window, *request;
    CHECK_EQUAL(crew.setup.regMrSym(crew.team, other ? NULL : words, 64, NCCL_PTR_HOST, 0, &window),
                other ? ncclInvalidArgument : ncclInvalidUsage);
    CHECK(!window);
    window = crew_register(&crew, words, self->rank ? 32 : 64, NCCL_PTR_HOST);
    struct at start = {window};
    CHECK_EQUAL(crew_put(&crew, start, start, 40, other, &request), ncclInvalidArgument);
    CHECK_EQUAL(crew_get(&crew, start, start, 40, other, &request), ncclInvalidArgument);
    CHECK_EQUAL(crew_put(&crew, start, (struct at){window, UINT64_MAX - 3}, 8, other, &request),
                ncclInvalidArgument);
    CHECK_EQUAL(crew_put(&crew, (struct at){0}, start, 8, other, &request), ncclInvalidArgument);
    CHECK_EQUAL(crew_put(&crew, start, start, 8, 2, &request), ncclInvalidArgument);
    CHECK_EQUAL(crew_signal(&crew, start, start, 8, other, (struct at){window, 4}, 1, &request),
                ncclInvalidArgument);
    CHECK_EQUAL(crew_signal(&crew, start, start, 8, other, (struct at){window, 64}, 1, &request),
                ncclInvalidArgument);
    CHECK_EQUAL(crew_signal(&crew, start, start, 8, other, (struct at){0}, 1, &request),
                ncclInvalidArgument);
    crew_pass_round(self, &crew, 2, 64 * KIB);
    CHECK(all_bytes_are(words, sizeof words, 0));
    crew_end(&crew);
}

TEST(bad_calls_change_nothing)
{
    PLUGIN_JOB(.size = 2, .body = call_badly, .env = WITH_RMA);
    job_assert_logged("WARN", "could not register its part of the window");
    job_assert_logged("destination of 40 bytes", "outside rank 1's window of 32 bytes");
}

/* Rank 2 leaves in order, which is no failure. */
static void lose_a_rank(struct rank *self)
{
    setenv("RANK", (const char *[]){"0", "1", "2"}[self->rank], 1);
    struct crew crew = crew_start(self, 14, 0);
    static uint64_t word;
    void *window = crew_register(&crew, &word, sizeof word, NCCL_PTR_HOST), *request;
    bool has_failed = false;
    if (self->rank == 2)
        crew_end(&crew);
    job_meet(self);
    for (int i = 0; self->rank == 0 && i < 50; i++, sleep_ms(1))
        NCCL(crew.ending.rmaProgress(crew.queues));
    job_meet(self);
    if (self->rank == 1)
        raise(SIGKILL);
    if (self->rank == 2)
        return;
    for (; !has_failed; sched_yield())
        NCCL(crew.ending.queryLastError(crew.queues, &has_failed));
    for (int i = 0; i < 100; i++)
        CHECK_EQUAL(crew.ending.rmaProgress(crew.queues), ncclRemoteError);
    CHECK_EQUAL(crew_get(&crew, (struct at){window}, (struct at){window}, 8, 1, &request),
                ncclRemoteError);
    crew_end(&crew);
}

TEST(a_dead_rank_is_named)
{
    PLUGIN_JOB(.size = 3, .body = lose_a_rank, .killed = 2, .env = WITH_RMA);
    job_assert_logged("WARN NET/Covey: rank 1 (pid", "has died");
    int lines = 0;
    for (const char *rest = job_log(); (rest = strstr(rest, "has died")); rest++)
        lines++;
    assert_in_range(lines, 2, 3); /* the loss itself, and the get */
}

static void succeed_after_all(UNUSED int status, UNUSED void *unused)
{
    _exit(0);
}

/* Rank 0 has no request under way, as when it waits for a signal. */
static void exit_with_a_failure(struct rank *self)
{
    bool has_failed = false;
    if (self->rank == 1)
        on_exit(succeed_after_all, NULL); /* it runs after the plugin's, and keeps the job alive */
    struct crew crew = crew_start(self, 14, 0);
    job_meet(self);
    if (self->rank == 1)
        exit(3);
    for (; !has_failed; sched_yield())
        NCCL(crew.ending.queryLastError(crew.queues, &has_failed));
    crew_end(&crew);
}

TEST(a_rank_that_exits_with_a_failure_is_lost)
{
    PLUGIN_JOB(.size = 2, .body = exit_with_a_failure, .env = WITH_RMA);
    job_assert_logged("WARN", "its process exits with status 3");
}

static void stay_away(struct rank *self)
{
    struct crew crew = crew_start(self, 14, 0);
    static uint64_t word;
    void *window;
    if (self->rank == 0)
        CHECK_EQUAL(crew.setup.regMrSym(crew.team, &word, 8, NCCL_PTR_HOST, 0, &window),
                    ncclRemoteError);
    job_meet(self);
    crew_end(&crew);
}

TEST(a_rank_that_does_not_register_is_named)
{
    PLUGIN_JOB(.size = 2, .body = stay_away, .env = WITH_RMA "COVEY_TIMEOUT=2s");
    job_assert_logged("registering a window timed out after 2 s", "rank 1 of the team");
}

/* Rank 1 makes no call after it has given up its part. */
static void put_into_nothing(struct rank *self)
{
    struct crew crew = crew_start(self, 14, 0);
    static uint64_t word;
    word = (uint64_t)!self->rank;
    void *window = crew_register(&crew, &word, sizeof word, NCCL_PTR_HOST), *request;
    if (self->rank == 1)
        NCCL(crew.setup.deregMrSym(crew.team, window));
    job_meet(self);
    if (self->rank == 0) {
        NCCL(crew_put(&crew, (struct at){window}, (struct at){window}, 8, 1, &request));
        ncclResult_t result = crew.ending.iflush(crew.queues, 0, window, 1, &request);
        CHECK_EQUAL(result == ncclSuccess ? crew_await(&crew, request) : result, ncclRemoteError);
    }
    job_meet(self);
    CHECK_EQUAL(word, !self->rank);
    crew_end(&crew);
}

TEST(a_put_into_a_window_that_is_gone_fails_its_flush)
{
    PLUGIN_JOB(.size = 2, .body = put_into_nothing, .env = WITH_RMA);
    job_assert_logged("WARN", "data came for memory that is not registered");
}

static void start_unasked(UNUSED struct rank *self)
{
    const struct nccl_rma_v14 *table = plugin_symbol("Rma", 14);
    void *context;
    CHECK_EQUAL(table->setup.init(&context, COMM_ID, plugin_log), ncclInvalidUsage);
}

TEST(without_gpudirect_they_are_offered_only_on_request)
{
    PLUGIN_JOB(.size = 1, .body = start_unasked);
    job_assert_logged("one-sided calls are not offered", "COVEY_PLUGIN_RMA=on");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_version_puts_signals_gets_and_flushes),
        cmocka_unit_test(the_target_need_make_no_call),
        cmocka_unit_test(bad_calls_change_nothing),
        cmocka_unit_test(a_put_into_a_window_that_is_gone_fails_its_flush),
        cmocka_unit_test(without_gpudirect_they_are_offered_only_on_request),
        cmocka_unit_test(a_dead_rank_is_named),
        cmocka_unit_test(a_rank_that_exits_with_a_failure_is_lost),
        cmocka_unit_test(a_rank_that_does_not_register_is_named),
    };
    return PLUGIN_MAIN(tests, argc, argv);
}
