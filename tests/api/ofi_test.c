/* A fabric that is missing or misbehaves ends in a fallback that is logged, or in an error that
 * says what to change. Without a layout a job has COVEY_LINKS=ofi, and with one it has auto. */
#include "api/rails.h"
#include "chaos/leftovers.h"

#define FALLBACK "falls back to TCP"
#define NO_SUCH_PROVIDER "COVEY_OFI_PROVIDER=pigeon"

static const char *const protocols[] = {"tagged", "write"};

static const char *with_protocol(size_t protocol, const char *words)
{
    static char all[256];
    snprintf(all, sizeof all, "%s %s", protocols[protocol], words);
    return all;
}

#define EACH_PROTOCOL(protocol) \
    for (size_t protocol = 0; (protocol) < COUNT_OF(protocols); (protocol)++)

static covey_status join(struct rank *self)
{
    self->config.timeout_ms = 30000;
    return covey_comm_from_id(&self->id, self->rank, self->size, &self->config, &self->comm);
}

static void join_and_work(struct rank *self)
{
    CHECK_OK(join(self));
    work_all(self, 0);
}

/* The argument is what the error must name. */
static void join_in_vain(struct rank *self)
{
    covey_status status = join(self);
    CHECK(status == COVEY_ERR_UNSUPPORTED || status == COVEY_ERR_SYSTEM ||
          status == COVEY_ERR_NO_MEMORY || status == COVEY_ERR_MISMATCH);
    CHECK_STATUS(status, status, "COVEY_LINKS", self->argument);
}

/* ---- No provider ---- */

TEST(without_a_provider_the_link_is_refused)
{
    JOB(2, join_in_vain, "pigeon", .bare = true, .network = "shm",
        .env = "COVEY_LINKS=ofi " NO_SUCH_PROVIDER);
}

TEST(without_a_provider_the_automatic_choice_falls_back)
{
    JOB(2, join_and_work, .bare = true, .network = "1+1 strict=efa faults=none fallback");
    job_assert_logged(FALLBACK, "efa");
    JOB(2, join_and_work, .bare = true, .network = "1+1 fallback", .env = NO_SUCH_PROVIDER);
    job_assert_logged(FALLBACK, "pigeon");
}

/* With libfabric's own filter, since the ranks' settings are to be the same. */
static void hide_the_provider_from_rank_1(struct rank *self)
{
    if (self->rank == 1)
        setenv("FI_PROVIDER", "pigeon", 1);
}

TEST(all_ranks_learn_that_one_lacks_the_provider)
{
    JOB(2, join_in_vain, "rank 1", .bare = true, .network = "ofi",
        .prepare = hide_the_provider_from_rank_1);
    JOB(2, join_and_work, .bare = true, .network = "1+1 ofi fallback",
        .prepare = hide_the_provider_from_rank_1);
    job_assert_logged(FALLBACK, "rank 1");
}

/* ---- Memory that cannot be registered ---- */

TEST(a_failed_registration_is_explained)
{
    JOB(2, join_and_work, .bare = true, .network = "1+1 strict=efa faults=register=1 fallback");
    job_assert_logged(FALLBACK, "");
    job_assert_logged("regist", "");
}

TEST(a_limit_on_locked_memory_is_named)
{
    EACH_PROTOCOL(protocol)
    {
        JOB(2, join_and_work, .bare = true,
            .network = with_protocol(protocol, "1+1 strict=verbs faults=memlock=65536 fallback"));
        job_assert_logged(FALLBACK, "");
        job_assert_logged("ulimit -l", "");
    }
}

/* ---- Peers and providers that stop ---- */

static void only_work(struct rank *self)
{
    for (int round = 0; round < 3; round++)
        work_all(self, round);
}

TEST(a_provider_that_takes_nothing_more_is_left)
{
    EACH_PROTOCOL(protocol)
    {
        JOB(2, only_work,
            .network = with_protocol(protocol, "strict=efa faults=stuck=20 hasty fallback"));
        job_assert_logged(FALLBACK, "");
    }
}

TEST(an_operation_that_fails_or_comes_late_costs_its_rail_and_no_bit)
{
    JOB(2, only_work, .network = "1+1 rails=2 strict=verbs tagged faults=fail=80 fallback");
    job_assert_logged("rail eth", "is dropped");
    JOB(2, only_work, .network = "1+1 rails=2 strict=efa write faults=late=80 hasty fallback");
    job_assert_logged("rail eth", "is dropped");
}

/* Providers over TCP answer each later send with FI_EAGAIN, for ever. */
static void outlive_a_peer(struct rank *self)
{
    static uint64_t words[WORDS];
    covey_status status;
    work_all(self, 0);
    job_meet(self);
    if (self->rank == 1)
        die_in(5000);
    while ((status = covey_alltoall(self->comm, words, words, WORDS / 2, COVEY_UINT64, NULL)) ==
           COVEY_OK)
        continue;
    CHECK_STATUS(status, COVEY_ERR_PEER_LOST, NAMED(1), "has died");
    shrink_to(self, FIRST(1));
}

TEST(a_killed_peer_is_dead_and_no_broken_rail)
{
    EACH_PROTOCOL(protocol)
    JOB(2, outlive_a_peer, .network = with_protocol(protocol, "1+1 rails=2"), .killed = BIT(1));
}

/* The bound only tells sleeping from spinning. */
static void wait_for_a_late_peer(struct rank *self)
{
    work_all(self, 0);
    clock_t before = clock();
    sleep_ms(self->rank * 600);
    CHECK_OK(covey_barrier(self->comm, NULL));
    long used_ms = (clock() - before) / (CLOCKS_PER_SEC / 1000);
    if (used_ms > 150)
        FAIL("a wait of 600 ms took %ld ms of processor time", used_ms);
}

TEST(a_waiting_rank_sleeps)
{
    JOB(2, wait_for_a_late_peer, .network = "ofi");
}

/* ---- Closing ---- */

/* The buffers go at once, and the peer makes no call, so whatever touches them later shows. */
static void close_in_flight(struct rank *self, covey_status (*end)(covey_comm *))
{
    struct trial trials[3];
    covey_comm *comm;
    CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &comm));
    RUN(comm, DO_ALLREDUCE, .count = 100000);
    job_meet(self);
    if (self->rank == 0) {
        BEGIN(&trials[0], comm, DO_ALLTOALL, NONBLOCKING, .count = 500000, .dtype = COVEY_UINT8);
        BEGIN(&trials[1], comm, DO_SEND, NONBLOCKING, .count = 100000, .peer = 1);
        BEGIN(&trials[2], comm, DO_RECV, NONBLOCKING, .count = 100000, .peer = 1);
        sleep_ms(20);
        CHECK_OK(end(comm));
        for (size_t i = 0; i < COUNT_OF(trials); i++) {
            covey_status status = trial_finish(&trials[i]);
            CHECK(status == COVEY_ERR_STALE || status == COVEY_ERR_REVOKED);
            trial_check_bounds(&trials[i]);
            trial_close(&trials[i]);
        }
    }
    job_meet(self);
    if (self->rank == 1) {
        covey_status status = TRY(comm, DO_SEND, .count = 100000, .peer = 0);
        CHECK(status == COVEY_ERR_PEER_LOST || status == COVEY_ERR_REVOKED);
        CHECK_OK(covey_comm_destroy(comm));
    }
}

static void close_both_ways(struct rank *self)
{
    covey_request *request;
    work_all(self, 0);
    /* This starts the progress thread, which then stays for as long as the communicator. */
    CHECK_OK(covey_recv(self->comm, NULL, 0, COVEY_UINT8, !self->rank, 9,
                        COVEY_OPTS(.request = &request)));
    job_meet(self);
    CHECK_OK(covey_send(self->comm, NULL, 0, COVEY_UINT8, !self->rank, 9, NULL));
    sleep_ms(50);
    CHECK_OK(covey_wait(request));
    job_meet(self);
    struct holdings before = holdings_count();
    close_in_flight(self, covey_comm_destroy);
    close_in_flight(self, covey_comm_abort);
    holdings_check(&before);
    work_all(self, 1);
}

TEST(closing_with_requests_in_flight_leaves_nothing_behind)
{
    EACH_PROTOCOL(protocol)
    {
        JOB(2, close_both_ways, .network = protocols[protocol]);
        JOB(2, close_both_ways,
            .network = with_protocol(protocol, "strict=cxi faults=reorder+delay"));
    }
}

/* ---- Leaving beside a frozen rank ---- */

enum { UNSENT = 60, LEFT_BEHIND = 0 }; /* more messages than a strand has credit for */

static void check_stays_pending(covey_request *request)
{
    for (int64_t end = now_ms() + SCALED(200, 600); now_ms() < end; sleep_ms(1))
        CHECK_EQUAL(covey_test(request), COVEY_PENDING);
}

static void signal_behind_messages(struct rank *self, covey_window *window, pid_t frozen)
{
    static char words[1000];
    covey_request *sends[UNSENT], *barrier;
    await_freezing(frozen);
    for (int i = 0; i < UNSENT; i++)
        CHECK_OK(covey_send(self->comm, words, sizeof words, COVEY_UINT8, 2, 0,
                            COVEY_OPTS(.request = &sends[i])));
    CHECK_OK(covey_window_barrier(window, COVEY_OPTS(.request = &barrier)));
    job_await(self, LEFT_BEHIND, 1);
    check_stays_pending(barrier);
    thaw(frozen);
    CHECK_OK(covey_wait(barrier));
    for (int i = 0; i < UNSENT; i++)
        CHECK_OK(covey_wait(sends[i]));
}

/* In the last round rank 0 has the signal of rank 1, which leaves, while its own for rank 2 is
 * still in the braid. */
static void leave_a_barrier_early(struct rank *self)
{
    covey_window *window;
    covey_request *barrier = NULL;
    pid_t frozen = pid_of(self, 2);
    CHECK_OK(covey_window_alloc(self->comm, 8, &window));
    CHECK_OK(covey_window_barrier(window, NULL));
    if (self->rank > 0)
        CHECK_OK(covey_window_barrier(window, COVEY_OPTS(.request = &barrier)));
    job_meet(self);
    if (self->rank == 0) {
        signal_behind_messages(self, window, frozen);
    } else if (self->rank == 1) {
        CHECK_OK(covey_wait(barrier));
        job_leave(self);
        job_post(self, LEFT_BEHIND);
    } else {
        check_stays_pending(barrier);
        raise(SIGSTOP);
        CHECK_OK(covey_wait(barrier));
    }
    job_meet(self);
    CHECK_OK(covey_window_free(window));
}

TEST(a_barrier_does_not_miss_a_rank_that_has_done_its_part)
{
    JOB(3, leave_a_barrier_early, .network = "ofi");
}

#define EXIT_SILENCE_MS SCALED(1500, 4000)

/* Rank 1 never acknowledges the message, and rank 2 times the exit. */
static void exit_beside_a_frozen_rank(struct rank *self)
{
    pid_t frozen = pid_of(self, 1);
    char byte = 0;
    if (self->rank < 2)
        RUN(self->comm, DO_SEND + self->rank, .count = 1, .peer = 1 - self->rank);
    job_meet(self);
    if (self->rank == 1) {
        raise(SIGSTOP);
        return;
    }
    await_freezing(frozen);
    if (self->rank == 0) {
        CHECK_OK(covey_send(self->comm, &byte, 1, COVEY_UINT8, 1, 0, NULL));
        exit(EXIT_SUCCESS);
    }
    int64_t start = now_ms();
    CHECK_STATUS(covey_recv(self->comm, &byte, 1, COVEY_UINT8, 0, 0, NULL), COVEY_ERR_PEER_LOST,
                 "has left");
    int64_t took = now_ms() - start;
    thaw(frozen);
    if (took < EXIT_SILENCE_MS / 2 || took >= 2 * (int64_t)EXIT_SILENCE_MS)
        FAIL("the exit took %" PRId64 " ms, with a silence of %d", took, EXIT_SILENCE_MS);
}

TEST(an_exit_waits_for_a_frozen_rank_only_once)
{
    JOB(3, exit_beside_a_frozen_rank, .network = "ofi",
        .env = SCALED("COVEY_SILENCE=1500ms", "COVEY_SILENCE=4s"));
}

/* Some libraries that libfabric brings along catch signals as they are loaded. */
static void compare_handlers(struct rank *self)
{
    struct sigaction before[SIGSYS + 1], after;
    for (int number = 1; number <= SIGSYS; number++)
        CHECK_EQUAL(sigaction(number, NULL, &before[number]), 0);
    join_and_work(self);
    for (int number = 1; number <= SIGSYS; number++)
        if (sigaction(number, NULL, &after) != 0 || after.sa_handler != before[number].sa_handler)
            FAIL("the signal \"%s\" has another handler", strsignal(number));
}

TEST(loading_libfabric_leaves_the_signal_handlers_alone)
{
    JOB(2, compare_handlers, .bare = true, .network = "ofi");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_a_provider_the_link_is_refused),
        cmocka_unit_test(without_a_provider_the_automatic_choice_falls_back),
        cmocka_unit_test(all_ranks_learn_that_one_lacks_the_provider),
        cmocka_unit_test(a_failed_registration_is_explained),
        cmocka_unit_test(a_limit_on_locked_memory_is_named),
        cmocka_unit_test(a_provider_that_takes_nothing_more_is_left),
        cmocka_unit_test(an_operation_that_fails_or_comes_late_costs_its_rail_and_no_bit),
        cmocka_unit_test(a_killed_peer_is_dead_and_no_broken_rail),
        cmocka_unit_test(a_waiting_rank_sleeps),
        cmocka_unit_test(closing_with_requests_in_flight_leaves_nothing_behind),
        cmocka_unit_test(a_barrier_does_not_miss_a_rank_that_has_done_its_part),
        cmocka_unit_test(an_exit_waits_for_a_frozen_rank_only_once),
        cmocka_unit_test(loading_libfabric_leaves_the_signal_handlers_alone),
    };
    unsetenv("TEST_NETWORK"); /* each rank is to load libfabric by itself */
    return JOB_MAIN(tests, argc, argv);
}
