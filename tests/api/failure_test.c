/* It never hangs, and it says why: timeouts, deaths, leaves, and what a failure leaves behind. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "support/sweep.h"
#include "support/transcript.h"

enum { SMALL = 3, LARGE = 3000001, BRIEF_MS = 150 };
enum { READY, GONE };

static void name_it(struct rank *self)
{
    self->config.name = "dp %s";
}

/* Over a network, the news of a failure takes a moment to reach a rank that makes no call. */
static void hear_of_failure(const struct rank *self)
{
    while (job_network_has_tcp() && covey_comm_status(self->comm) == COVEY_OK)
        sleep_ms(1);
}

static void absent(struct rank *self)
{
    const struct recipe *recipe = self->argument;
    RUN(self->comm, DO_BARRIER);
    job_meet(self);
    int64_t start = now_ms();
    if (self->rank != 2) {
        CHECK_STATUS(trial_try(self->comm, recipe), COVEY_ERR_TIMEOUT, "comm \"dp %s\"",
                     verbs[recipe->verb].name, "#2", "timed out", "rank 2 (pid", "barrier #1");
        CHECK(strstr(covey_last_error(), "reported by") ||
              now_ms() - start >= recipe->timeout_ms - 1);
    }
    job_meet(self);
    hear_of_failure(self);
    CHECK_STATUS(TRY(self->comm, DO_BARRIER), COVEY_ERR_TIMEOUT, "rank 2");
}

/* Over a network the absent rank must also find the time to answer. */
TEST(a_timeout_names_the_absent_rank_and_its_last_call)
{
    int64_t timeout = job_network_has_tcp() ? SCALED(1000, 2000) : BRIEF_MS;
    const struct recipe recipes[] = {
        {DO_ALLREDUCE, BLOCKING, .count = SMALL, .timeout_ms = timeout},
        {DO_ALLREDUCE, NONBLOCKING, .count = LARGE / 10, .timeout_ms = timeout},
        {DO_ALLTOALLV, PERSISTENT, .count = SMALL, .timeout_ms = timeout},
        {DO_BARRIER, BLOCKING, .timeout_ms = timeout},
    };
    for (size_t i = 0; i < COUNT_OF(recipes); i++)
        JOB(6, absent, &recipes[i], .prepare = name_it, .threads = i % 2 ? ALL_THREADS : 1);
}

static void lonely_message(struct rank *self)
{
    const struct recipe *recipe = self->argument;
    if (self->rank == 0)
        CHECK_STATUS(trial_try(self->comm, recipe), COVEY_ERR_TIMEOUT, "tag 7",
                     recipe->verb == DO_RECV_ANY ? "no rank" : "rank 1");
    job_meet(self);
}

TEST(a_message_times_out)
{
    for (enum verb verb = DO_SEND; verb < VERBS; verb++)
        JOB(2, lonely_message,
            RECIPE(verb, .count = LARGE, .peer = 1, .tag = 7, .timeout_ms = BRIEF_MS));
}

static void alone_in_a_barrier(struct rank *self, covey_comm *comm)
{
    if (self->rank == 0)
        CHECK_STATUS(covey_barrier(comm, NULL), COVEY_ERR_TIMEOUT, "rank 1");
    job_meet(self);
}

static void hurry(struct rank *self)
{
    self->config.timeout_ms = self->rank == 0 ? 1000 : 0;
}

static void inherited_deadline(struct rank *self)
{
    covey_comm *child;
    CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &child));
    alone_in_a_barrier(self, child);
    CHECK_OK(covey_comm_destroy(child));
    RUN(self->comm, DO_ALLREDUCE, .count = SMALL);
}

TEST(a_child_inherits_the_deadline_and_fails_alone)
{
    JOB(2, inherited_deadline, .prepare = hurry);
    JOB(2, inherited_deadline, .env = "COVEY_TIMEOUT=1s");
}

/* The second call is issued at once, but its deadline is counted from the end of the first. */
static void slow_peer(struct rank *self)
{
    struct trial first, second;
    if (self->rank == 1)
        sleep_ms(1500);
    BEGIN(&first, self->comm, DO_BARRIER, NONBLOCKING, .timeout_ms = COVEY_NEVER);
    BEGIN(&second, self->comm, DO_ALLREDUCE, NONBLOCKING, .count = SMALL);
    trial_conclude(&second);
    trial_conclude(&first);
}

TEST(a_deadline_starts_with_its_turn_and_may_be_never)
{
    JOB(2, slow_peer, .prepare = hurry);
}

static void late_until_warned(struct rank *self)
{
    while (self->rank == 2 && !transcript_has("barrier #1", "rank 2 (pid"))
        sleep_ms(10);
    RUN(self->comm, DO_BARRIER);
}

TEST(a_long_wait_logs_whom_it_is_waiting_for)
{
    JOB(3, late_until_warned, .env = "COVEY_WARN_AFTER=100ms");
    job_assert_logged("covey warning", "rank 2 (pid");
    job_assert_logged("barrier #1", "rank 2 (pid");
}

static void silence(struct rank *self)
{
    sweep_manners(self->comm, SMALL);
}

TEST(a_healthy_job_prints_nothing)
{
    JOB(3, silence);
    assert_string_equal(job_log(), "");
}

/* The default deadline is far beyond the job's hard timeout, so only the death can end the wait. */
static void killed_while_awaited(struct rank *self)
{
    const struct recipe *recipe = self->argument;
    job_meet(self);
    if (self->rank == recipe->peer) {
        sleep_ms(20);
        raise(SIGKILL);
    }
    CHECK_STATUS(trial_try(self->comm, recipe), COVEY_ERR_PEER_LOST,
                 recipe->peer ? "rank 2 (pid" : "rank 0 (pid", "died");
    CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_PEER_LOST, "died");
}

TEST(a_death_is_reported_at_once)
{
    const struct recipe recipes[] = {
        {DO_ALLREDUCE, .count = SMALL, .peer = 0},
        {DO_ALLREDUCE, NONBLOCKING, .count = LARGE / 10, .peer = 2},
        {DO_BROADCAST, .count = SMALL, .root = 2, .peer = 2},
        {DO_SEND, .count = LARGE, .peer = 2},
        {DO_RECV, PERSISTENT, .count = SMALL, .peer = 0},
        {DO_RECV_ANY, .count = SMALL, .peer = 2},
    };
    for (size_t i = 0; i < COUNT_OF(recipes); i++)
        JOB(4, killed_while_awaited, &recipes[i], .killed = 1U << recipes[i].peer);
}

static void die(int signal_number)
{
    (void)signal_number;
    kill(getpid(), SIGKILL);
}

static void killed_at_work(struct rank *self)
{
    int round = *(const int *)self->argument;
    uint64_t dice = (uint64_t)round;
    covey_status status = COVEY_OK;
    if (self->rank == round % self->size) {
        signal(SIGALRM, die);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 3000 + 2711 * round}, NULL);
    }
    for (unsigned i = 0; status == COVEY_OK; i++) {
        struct recipe recipe =
            sweep_draw(&dice, (enum verb)(i % COLLECTIVES), round % 2 ? SMALL : 100000, self->size);
        status = trial_try(self->comm, &recipe);
    }
    CHECK_STATUS(status, COVEY_ERR_PEER_LOST, "died");
}

TEST(a_death_in_the_midst_of_calls_gives_no_wrong_result)
{
    for (int round = 0; round < 10; round++)
        JOB(5, killed_at_work, &round, .killed = 1U << round % 5);
}

/* Rank 0 does its part of three calls and leaves before the others have begun. */
static void early_leave(struct rank *self)
{
    job_await(self, GONE, self->rank > 0);
    RUN(self->comm, DO_BROADCAST, .count = SMALL);
    RUN(self->comm, DO_GATHER, .count = SMALL, .root = 1);
    if (self->rank < 2)
        RUN(self->comm, self->rank ? DO_RECV : DO_SEND, .count = SMALL, .peer = 1 - self->rank);
    if (self->rank == 0) {
        job_leave(self);
        job_post(self, GONE);
        return;
    }
    if (self->rank == 1)
        sleep_ms(300); /* so that rank 2 stalls, and looks around */
    RUN(self->comm, self->rank == 1 ? DO_SEND : DO_RECV_ANY, .count = LARGE, .peer = 2);
    CHECK_OK(covey_comm_status(self->comm));
    job_post(self, READY);
    job_await(self, READY, 2);
    CHECK_STATUS(TRY(self->comm, DO_ALLREDUCE, .count = SMALL), COVEY_ERR_PEER_LOST, "rank 0 (pid",
                 "left");
}

TEST(a_clean_leave_fails_only_the_calls_that_need_the_rank)
{
    JOB(3, early_leave);
    JOB(3, early_leave, .threads = ALL_THREADS);
}

static void leave_at_once(struct rank *self)
{
    uint64_t dice = 3;
    for (unsigned i = 0; i < 2 * COLLECTIVES; i++) {
        struct recipe recipe =
            sweep_draw(&dice, (enum verb)(i / 2), i % 2 ? SMALL : 100000, self->size);
        covey_comm *comm;
        struct trial trial;
        CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &comm));
        trial_begin(&trial, comm, &recipe);
        CHECK_OK(trial_finish(&trial));
        CHECK_OK(covey_comm_destroy(comm));
        trial_check(&trial);
        trial_close(&trial);
    }
}

TEST(a_rank_may_leave_the_moment_its_call_returns)
{
    JOB(5, leave_at_once);
}

static void left_while_awaited(struct rank *self)
{
    if (self->rank == 1)
        sleep_ms(20);
    else
        CHECK_STATUS(trial_try(self->comm, self->argument), COVEY_ERR_PEER_LOST, "left");
}

TEST(a_leave_ends_the_wait_for_that_rank)
{
    JOB(2, left_while_awaited, RECIPE(DO_BARRIER));
    JOB(2, left_while_awaited, RECIPE(DO_BROADCAST, .count = LARGE));
    for (enum verb verb = DO_SEND; verb < VERBS; verb++)
        JOB(2, left_while_awaited, RECIPE(verb, .count = LARGE, .peer = 1));
}

/* Rank 2 comes along when the two who found the mismatch have left, or died. */
static void first_cause(struct rank *self)
{
    job_meet(self);
    if (self->rank < 2) {
        covey_status status = TRY(self->comm, self->rank ? DO_RECV : DO_SEND,
                                  .count = LARGE + (size_t)self->rank, .peer = 1 - self->rank);
        CHECK_STATUS(status, COVEY_ERR_MISMATCH);
        if (self->rank == 0)
            job_leave(self);
        job_post(self, GONE);
        if (self->rank == 1)
            raise(SIGKILL);
        return;
    }
    job_await(self, GONE, 2);
    sleep_ms(50);
    CHECK_STATUS(TRY(self->comm, DO_BARRIER), COVEY_ERR_MISMATCH, "3000001", "3000002");
}

TEST(the_first_cause_is_reported_after_its_finder_has_gone)
{
    JOB(3, first_cause, .killed = 1 << 1);
}

static void check_all_calls_fail(covey_comm *comm)
{
    covey_comm *child = NULL;
    for (enum verb verb = DO_ALLREDUCE; verb < VERBS; verb++)
        for (enum manner manner = BLOCKING; manner < MANNERS; manner++)
            CHECK_STATUS(TRY(comm, verb, manner, .count = manner), COVEY_ERR_MISMATCH, "max");
    CHECK_STATUS(covey_comm_split(comm, 0, 0, NULL, &child), COVEY_ERR_MISMATCH, "max");
    CHECK(child == NULL);
}

static void failed_for_good(struct rank *self)
{
    const volatile uint32_t *word;
    struct trial pending;
    CHECK_OK(covey_comm_status_word(self->comm, &word));
    CHECK_OK(covey_comm_status(self->comm));
    CHECK_EQUAL(__atomic_load_n(word, __ATOMIC_ACQUIRE), COVEY_OK);
    BEGIN(&pending, self->comm, DO_RECV, NONBLOCKING, .count = SMALL, .peer = 1 - self->rank);
    job_meet(self);
    CHECK_STATUS(
        TRY(self->comm, DO_ALLREDUCE, .op = self->rank ? COVEY_MAX : COVEY_MIN, .count = 1),
        COVEY_ERR_MISMATCH);
    CHECK_STATUS(trial_finish(&pending), COVEY_ERR_MISMATCH, "max");
    trial_close(&pending);
    job_meet(self);
    CHECK_EQUAL(__atomic_load_n(word, __ATOMIC_ACQUIRE), COVEY_ERR_MISMATCH);
    check_all_calls_fail(self->comm);
    CHECK_STATUS(covey_wait(NULL), COVEY_ERR_ARGUMENT);
    CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_MISMATCH, "max");
    CHECK_EQUAL(covey_rank(self->comm), self->rank);
}

TEST(a_failure_is_for_good_and_shows_in_the_status_word)
{
    JOB(2, failed_for_good);
}

/* Rank 0 gives up on a call and reuses its buffers; only then does rank 1 make that call. */
static void late_data(struct rank *self)
{
    struct trial trial;
    trial_open(&trial, self->comm,
               RECIPE(((const enum verb *)self->argument)[self->rank], .count = 100000,
                      .peer = 1 - self->rank, .timeout_ms = 50));
    job_await(self, READY, self->rank);
    if (self->rank == 1)
        hear_of_failure(self);
    CHECK_STATUS(trial_attempt(&trial), COVEY_ERR_TIMEOUT);
    trial_refill(&trial);
    job_post(self, READY);
    job_meet(self);
    trial_check_untouched(&trial);
    trial_close(&trial);
}

TEST(nothing_arrives_late)
{
    JOB(2, late_data, (enum verb[]){DO_ALLREDUCE, DO_ALLREDUCE}, .threads = ALL_THREADS);
    JOB(2, late_data, (enum verb[]){DO_RECV, DO_SEND}, .threads = ALL_THREADS);
}

static void *block(void *trial)
{
    CHECK_STATUS(trial_attempt(trial), COVEY_ERR_STALE, "destroyed");
    return NULL;
}

static int count_warnings(void)
{
    int count = 0;
    for (const char *at = job_log(); (at = strstr(at, "covey warning")); at++)
        count++;
    return count;
}

/* The warning of a long wait is the proof that the other thread is inside its call. */
static void destroyed_under_a_call(struct rank *self)
{
    struct trial trial;
    pthread_t thread;
    job_await(self, GONE, self->rank);
    if (self->rank == 1)
        return;
    int warnings = count_warnings();
    trial_open(&trial, self->comm, self->argument);
    CHECK_EQUAL(pthread_create(&thread, NULL, block, &trial), 0);
    while (count_warnings() == warnings)
        sleep_ms(5);
    job_leave(self);
    pthread_join(thread, NULL);
    trial_check_bounds(&trial);
    trial_close(&trial);
    job_post(self, GONE);
}

TEST(destroy_releases_a_thread_that_is_blocked_in_a_call)
{
    const struct recipe recipes[] = {
        {DO_ALLREDUCE, .count = SMALL},       {DO_ALLREDUCE, .count = LARGE},
        {DO_BARRIER, .manner = NONBLOCKING},  {DO_SEND, .count = LARGE, .peer = 1},
        {DO_RECV, .count = SMALL, .peer = 1},
    };
    for (size_t i = 0; i < COUNT_OF(recipes); i++)
        JOB(2, destroyed_under_a_call, &recipes[i], .env = "COVEY_WARN_AFTER=50ms");
}

/* Rank 1 has made the call, but is stopped before it can do its part. */
static void frozen(struct rank *self)
{
    int32_t pids[2], pid = getpid();
    struct trial trial;
    CHECK_OK(covey_allgather(self->comm, &pid, pids, 1, COVEY_INT32, NULL));
    if (self->rank == 1)
        BEGIN(&trial, self->comm, DO_ALLREDUCE, NONBLOCKING, .count = LARGE);
    job_meet(self);
    if (self->rank == 0) {
        CHECK_EQUAL(kill(pids[1], SIGSTOP), 0);
        sleep_ms(100);
        BEGIN(&trial, self->comm, DO_ALLREDUCE, NONBLOCKING, .count = LARGE,
              .timeout_ms = BRIEF_MS);
    }
    CHECK_STATUS(trial_finish(&trial), COVEY_ERR_TIMEOUT, "rank 1 (pid");
    CHECK_EQUAL(kill(pids[1], SIGCONT), 0);
    trial_check_bounds(&trial);
    trial_close(&trial);
}

TEST(a_frozen_rank_times_out_and_hears_of_it_when_it_thaws)
{
    JOB(2, frozen);
}

static void exit_without_destroy(struct rank *self)
{
    job_await(self, GONE, self->rank == 0);
    RUN(self->comm, DO_GATHER, .count = SMALL);
    if (self->rank == 1) {
        job_post(self, GONE);
        exit(EXIT_SUCCESS);
    }
    CHECK_STATUS(TRY(self->comm, DO_BARRIER), COVEY_ERR_PEER_LOST, "rank 1", "left");
}

TEST(an_ordinary_exit_counts_as_a_leave)
{
    JOB(2, exit_without_destroy);
}

static void killed_before_split(struct rank *self)
{
    covey_comm *child = NULL;
    job_meet(self);
    if (self->rank == 2)
        raise(SIGKILL);
    CHECK_STATUS(covey_comm_split(self->comm, 0, 0, NULL, &child), COVEY_ERR_PEER_LOST, "rank 2");
    CHECK(child == NULL);
}

TEST(a_death_ends_a_split)
{
    JOB(3, killed_before_split, .killed = 1 << 2);
}

/* The victim has done its part of the split's first step when it dies, so that step succeeds. */
static void killed_within_split(struct rank *self)
{
    int victim = *(const int *)self->argument;
    covey_comm *child = NULL;
    job_meet(self);
    if (self->rank == victim) {
        signal(SIGALRM, die);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 50000}, NULL);
    } else {
        sleep_ms(300);
    }
    CHECK_STATUS(covey_comm_split(self->comm, 0, 0, NULL, &child), COVEY_ERR_PEER_LOST,
                 victim ? "rank 2 (pid" : "rank 0 (pid", "died");
    CHECK(child == NULL);
}

TEST(a_death_ends_a_split_that_the_dead_rank_had_begun)
{
    for (int victim = 0; victim <= 2; victim += 2)
        JOB(3, killed_within_split, &victim, .killed = 1U << victim, .hard_timeout_s = 20);
}

static void listening(struct rank *self)
{
    covey_request *listener;
    if (self->rank == 0)
        CHECK_OK(covey_recv(self->comm, NULL, 0, COVEY_INT8, 1, 1,
                            COVEY_OPTS(.request = &listener, .timeout_ms = COVEY_NEVER)));
    while (self->rank == 1 && !strstr(job_log(), "tag 2"))
        sleep_ms(10);
    RUN(self->comm, self->rank ? DO_SEND : DO_RECV, .peer = 1 - self->rank, .tag = 2);
    CHECK_OK(self->rank ? covey_send(self->comm, NULL, 0, COVEY_INT8, 0, 1, NULL)
                        : covey_wait(listener));
}

TEST(a_standing_receive_does_not_silence_the_warnings_of_later_ones)
{
    JOB(2, listening, .env = "COVEY_WARN_AFTER=50ms", .hard_timeout_s = 10);
}

static void soliloquy(struct rank *self)
{
    CHECK_STATUS(TRY(self->comm, DO_SEND, .count = LARGE, .timeout_ms = 20), COVEY_ERR_TIMEOUT,
                 "own rank", "group");
}

TEST(a_message_to_oneself_that_times_out_points_to_groups)
{
    JOB(1, soliloquy);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_timeout_names_the_absent_rank_and_its_last_call),
        cmocka_unit_test(a_message_times_out),
        cmocka_unit_test(a_child_inherits_the_deadline_and_fails_alone),
        cmocka_unit_test(a_deadline_starts_with_its_turn_and_may_be_never),
        cmocka_unit_test(a_long_wait_logs_whom_it_is_waiting_for),
        cmocka_unit_test(a_healthy_job_prints_nothing),
        cmocka_unit_test(a_death_is_reported_at_once),
        cmocka_unit_test(a_death_in_the_midst_of_calls_gives_no_wrong_result),
        cmocka_unit_test(a_clean_leave_fails_only_the_calls_that_need_the_rank),
        cmocka_unit_test(a_rank_may_leave_the_moment_its_call_returns),
        cmocka_unit_test(a_leave_ends_the_wait_for_that_rank),
        cmocka_unit_test(the_first_cause_is_reported_after_its_finder_has_gone),
        cmocka_unit_test(a_failure_is_for_good_and_shows_in_the_status_word),
        cmocka_unit_test(nothing_arrives_late),
        cmocka_unit_test(destroy_releases_a_thread_that_is_blocked_in_a_call),
        cmocka_unit_test(a_frozen_rank_times_out_and_hears_of_it_when_it_thaws),
        cmocka_unit_test(an_ordinary_exit_counts_as_a_leave),
        cmocka_unit_test(a_death_ends_a_split),
        cmocka_unit_test(a_death_ends_a_split_that_the_dead_rank_had_begun),
        cmocka_unit_test(a_standing_receive_does_not_silence_the_warnings_of_later_ones),
        cmocka_unit_test(a_message_to_oneself_that_times_out_points_to_groups),
    };
    return JOB_MAIN(tests, argc, argv);
}
