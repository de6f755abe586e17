/* Requests: progress, notices, persistence, and who frees what. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "support/sweep.h"

enum { LARGE = 3000001 };

struct notice {
    _Atomic int calls;
    covey_status status;
    covey_request *request;
    int runs;
};

static void take_notice(void *argument, covey_status status)
{
    struct notice *notice = argument;
    notice->status = status;
    notice->calls++;
}

static void await_notices(const struct notice *notice, int calls)
{
    while (notice->calls < calls)
        sleep_ms(1);
    CHECK_EQUAL(notice->calls, calls);
}

/* Rank 0 issues first, and then stays out of the library until the others have their results. */
static void unattended_call(struct rank *self, const struct recipe *recipe)
{
    struct recipe mine = *recipe;
    struct trial trial;
    mine.manner = self->rank == 0 ? recipe->manner : BLOCKING;
    if (self->rank == 0)
        trial_begin(&trial, self->comm, &mine);
    job_meet(self);
    if (self->rank != 0)
        trial_run(self->comm, &mine);
    job_meet(self);
    if (self->rank == 0)
        trial_conclude(&trial);
}

static void unattended(struct rank *self)
{
    for (enum manner manner = NONBLOCKING; manner < MANNERS; manner++) {
        unattended_call(self, RECIPE(DO_BARRIER, manner));
        unattended_call(self, RECIPE(DO_ALLREDUCE, manner, .count = LARGE));
        for (int sender = 0; sender < 2; sender++)
            unattended_call(self, RECIPE(self->rank == sender ? DO_SEND : DO_RECV, manner,
                                         .count = LARGE, .peer = 1 - self->rank));
    }
}

TEST(requests_advance_with_no_further_call)
{
    JOB(2, unattended);
}

static void polled(struct rank *self)
{
    struct trial trial;
    covey_status status;
    job_await(self, 0, self->rank);
    BEGIN(&trial, self->comm, DO_ALLREDUCE, NONBLOCKING, .count = 50000);
    if (self->rank == 0) {
        CHECK_STATUS(covey_test(trial.request), COVEY_PENDING);
        CHECK_STATUS(covey_request_free(trial.request), COVEY_ERR_ARGUMENT, "running");
        CHECK_STATUS(covey_start(trial.request), COVEY_ERR_ARGUMENT, "persistent");
    }
    job_post(self, 0);
    while ((status = covey_test(trial.request)) == COVEY_PENDING)
        sleep_ms(1);
    CHECK_OK(status);
    trial.request = NULL;
    trial_conclude(&trial);
}

TEST(a_running_request_is_pending_and_cannot_be_freed)
{
    JOB(2, polled);
}

static void queued(struct rank *self)
{
    enum { CALLS = SCALED(1500, 400) };
    struct trial *trials = check_alloc(CALLS * sizeof *trials);
    uint64_t dice = 7;
    job_await(self, 0, self->rank > 0);
    for (int i = 0; i < CALLS; i++) {
        struct recipe recipe =
            sweep_draw(&dice, (enum verb)(i % COLLECTIVES), i % 50 ? 9 : 20000, self->size);
        recipe.manner = i % 2 ? NONBLOCKING : PERSISTENT;
        trial_begin(&trials[i], self->comm, &recipe);
    }
    job_post(self, 0);
    RUN(self->comm, DO_ALLREDUCE, .count = 1);
    for (int i = CALLS - 1; i >= 0; i--)
        trial_conclude(&trials[i]);
    free(trials);
}

TEST(a_long_queue_runs_in_order_and_is_awaited_in_any)
{
    JOB(3, queued);
}

/* Only rank 0 prepares a spare, and the ranks prepare the others in opposite orders. */
static void prepared(struct rank *self)
{
    struct trial trials[3];
    for (int i = 0; i < 3 - self->rank; i++) {
        int which = i < 2 ? i ^ self->rank : i;
        trial_open(&trials[which], self->comm,
                   RECIPE(which ? DO_ALLGATHER : DO_ALLREDUCE, PERSISTENT, .count = 100));
        CHECK_OK(trial_call(&trials[which]));
    }
    RUN(self->comm, DO_BARRIER);
    trial_check_untouched(&trials[0]);
    for (int i = 0; i < 50; i++) {
        struct trial *trial = &trials[i % 3 == 0];
        trial_refill(trial);
        CHECK_OK(trial_attempt(trial));
        CHECK_OK(covey_test(trial->request));
        CHECK_OK(covey_wait(trial->request));
        trial_check(trial);
    }
    for (int i = 0; i < 3 - self->rank; i++)
        trial_close(&trials[i]);
}

TEST(a_persistent_collective_is_issued_when_it_is_started)
{
    JOB(2, prepared);
}

static void started_twice(struct rank *self)
{
    struct trial trial;
    BEGIN(&trial, self->comm, DO_RECV, PERSISTENT, .count = 3);
    CHECK_STATUS(covey_start(trial.request), COVEY_ERR_ARGUMENT, "running");
    CHECK_STATUS(covey_request_free(trial.request), COVEY_ERR_ARGUMENT, "running");
    RUN(self->comm, DO_SEND, .count = 3);
    trial_conclude(&trial);
}

TEST(a_running_request_cannot_be_started)
{
    JOB(1, started_twice);
}

static void own_scale(struct rank *self)
{
    struct trial trial;
    trial_open(&trial, self->comm,
               RECIPE(DO_ALLREDUCE, PERSISTENT, .op = COVEY_PREMUL_SUM, .count = 100));
    CHECK_OK(trial_call(&trial));
    trial.scale = 0;
    CHECK_OK(trial_issue(&trial));
    trial_conclude(&trial);
}

TEST(a_scale_in_host_memory_is_read_at_the_call)
{
    JOB(2, own_scale);
}

static void noticed(struct rank *self)
{
    struct notice first = {0}, late = {0};
    struct trial trial;
    job_await(self, 0, self->rank);
    BEGIN(&trial, self->comm, DO_ALLREDUCE, PERSISTENT, .count = 50000);
    CHECK_OK(covey_request_notify(trial.request, take_notice, &first));
    CHECK(self->rank == 1 || first.calls == 0);
    job_post(self, 0);
    await_notices(&first, 1);
    CHECK_OK(first.status);
    trial_check(&trial);

    CHECK_OK(trial_attempt(&trial));
    CHECK_OK(covey_request_notify(trial.request, take_notice, &late));
    await_notices(&late, 1);
    CHECK_EQUAL(first.calls, 1);
    trial_close(&trial);
}

TEST(a_notice_comes_once_whether_asked_for_early_or_late)
{
    JOB(2, noticed);
}

static void test_and_count(void *argument, covey_status status)
{
    struct notice *notice = argument;
    CHECK_STATUS(covey_test(notice->request), status);
    take_notice(notice, status);
}

static void free_and_count(void *argument, covey_status status)
{
    struct notice *notice = argument;
    CHECK_OK(covey_request_free(notice->request));
    take_notice(notice, status);
}

static void self_freeing(struct rank *self)
{
    for (int i = 0; i < 100; i++) {
        struct notice notice = {0};
        CHECK_OK(covey_barrier(self->comm, COVEY_OPTS(.request = &notice.request)));
        CHECK_OK(
            covey_request_notify(notice.request, i % 2 ? test_and_count : free_and_count, &notice));
        await_notices(&notice, 1);
        CHECK_OK(notice.status);
    }
}

TEST(a_callback_may_test_or_free_its_request)
{
    JOB(1, self_freeing);
    JOB(2, self_freeing);
}

static void restart(void *argument, covey_status status)
{
    struct notice *notice = argument;
    CHECK_OK(status);
    if (--notice->runs == 0) {
        take_notice(notice, status);
        return;
    }
    CHECK_OK(covey_start(notice->request));
    CHECK_OK(covey_request_notify(notice->request, restart, notice));
}

/* With one rank every run ends at once, so the chain must not grow the stack. */
static void chained(struct rank *self)
{
    struct notice notice = {.runs = self->size == 1 ? 200000 : 2000};
    int32_t one = 1, sum = 0;
    CHECK_OK(covey_allreduce(self->comm, &one, &sum, 1, COVEY_INT32, COVEY_SUM,
                             COVEY_OPTS(.request = &notice.request, .persistent = 1)));
    CHECK_OK(covey_start(notice.request));
    CHECK_OK(covey_request_notify(notice.request, restart, &notice));
    await_notices(&notice, 1);
    CHECK_EQUAL(sum, self->size);
    CHECK_OK(covey_request_free(notice.request));
    RUN(self->comm, DO_ALLREDUCE, .count = 1);
}

TEST(a_callback_may_restart_its_request)
{
    JOB(1, chained);
    JOB(3, chained);
}

static void notice_of_failure(struct rank *self)
{
    struct notice notice = {0};
    job_await(self, 0, self->rank);
    if (self->rank == 1)
        return;
    CHECK_OK(covey_barrier(self->comm, COVEY_OPTS(.request = &notice.request, .timeout_ms = 50)));
    CHECK_OK(covey_request_notify(notice.request, take_notice, &notice));
    await_notices(&notice, 1);
    CHECK_EQUAL(notice.status, COVEY_ERR_TIMEOUT);
    CHECK_STATUS(covey_wait(notice.request), COVEY_ERR_TIMEOUT, "rank 1");
    job_post(self, 0);
}

TEST(an_unattended_request_times_out)
{
    JOB(2, notice_of_failure);
}

static void outlived(struct rank *self)
{
    struct trial running, waiting, message, idle;
    struct notice notice = {0};
    job_await(self, 0, self->rank);
    if (self->rank == 1)
        return;
    BEGIN(&running, self->comm, DO_ALLREDUCE, NONBLOCKING, .count = LARGE);
    BEGIN(&waiting, self->comm, DO_BARRIER, PERSISTENT);
    BEGIN(&message, self->comm, DO_RECV, NONBLOCKING, .count = 1, .peer = 1);
    trial_open(&idle, self->comm, RECIPE(DO_ALLGATHER, PERSISTENT, .count = 1));
    CHECK_OK(trial_call(&idle));
    CHECK_OK(covey_request_notify(message.request, take_notice, &notice));
    job_leave(self);

    await_notices(&notice, 1);
    CHECK_EQUAL(notice.status, COVEY_ERR_STALE);
    CHECK_STATUS(trial_finish(&running), COVEY_ERR_STALE, "destroyed");
    CHECK_STATUS(covey_test(waiting.request), COVEY_ERR_STALE);
    CHECK_STATUS(covey_wait(waiting.request), COVEY_ERR_STALE);
    CHECK_STATUS(trial_issue(&idle), COVEY_ERR_STALE, "destroyed");
    trial_check_bounds(&running);
    trial_close(&running);
    trial_close(&waiting);
    trial_close(&message);
    trial_close(&idle);
    job_post(self, 0);
}

TEST(requests_are_stale_after_destroy_until_freed)
{
    JOB(2, outlived);
}

static void freed_by_destroy(struct rank *self)
{
    struct notice notices[3] = {0};
    for (size_t i = 0; i < COUNT_OF(notices); i++) {
        CHECK_OK(covey_recv(self->comm, NULL, 0, COVEY_INT8, 0, 0,
                            COVEY_OPTS(.request = &notices[i].request)));
        CHECK_OK(covey_request_notify(notices[i].request, free_and_count, &notices[i]));
    }
    CHECK_STATUS(covey_request_notify(notices[0].request, take_notice, NULL), COVEY_ERR_ARGUMENT,
                 "already");
    job_leave(self);
    for (size_t i = 0; i < COUNT_OF(notices); i++) {
        await_notices(&notices[i], 1);
        CHECK_EQUAL(notices[i].status, COVEY_ERR_STALE);
    }
}

TEST(callbacks_may_free_what_a_destroy_has_ended)
{
    JOB(1, freed_by_destroy);
}

/* More communicators than a thread can sleep on at once. Rank 0 leaves its requests to the library
 * while rank 1 answers them from the last to the first; then both wait for all in one group. */
static void many_comms(struct rank *self)
{
    enum { COMMS = SCALED(300, 140) };
    covey_comm *comms[COMMS];
    struct trial *trials = check_alloc(COMMS * sizeof *trials);
    for (int i = 0; i < COMMS; i++)
        CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &comms[i]));
    for (int i = 0; self->rank == 0 && i < COMMS; i++)
        BEGIN(&trials[i], comms[i], DO_ALLREDUCE, NONBLOCKING, .count = 50000);
    job_meet(self);
    for (int i = COMMS - 1; self->rank == 1 && i >= 0; i--)
        RUN(comms[i], DO_ALLREDUCE, .count = 50000);
    job_meet(self);
    for (int i = 0; self->rank == 0 && i < COMMS; i++)
        trial_conclude(&trials[i]);

    CHECK_OK(covey_group_begin());
    for (int i = 0; i < COMMS; i++)
        BEGIN(&trials[i], comms[self->rank ? i : COMMS - 1 - i], DO_ALLREDUCE, .count = 3);
    sleep_ms(self->rank * 30);
    CHECK_OK(covey_group_end());
    for (int i = 0; i < COMMS; i++)
        trial_conclude(&trials[i]);
    for (int i = 0; i < COMMS; i++)
        CHECK_OK(covey_comm_destroy(comms[i]));
    free(trials);
}

TEST(hundreds_of_communicators_advance_side_by_side)
{
    JOB(2, many_comms);
}

static void *conclude(void *trial)
{
    trial_conclude(trial);
    return NULL;
}

/* The other thread falls asleep on a request that the group has yet to start. */
static void awaited_elsewhere(struct rank *self)
{
    struct trial trial;
    pthread_t thread;
    CHECK_OK(covey_group_begin());
    BEGIN(&trial, self->comm, DO_ALLREDUCE, NONBLOCKING, .count = 50000);
    CHECK_EQUAL(pthread_create(&thread, NULL, conclude, &trial), 0);
    sleep_ms(100);
    CHECK_OK(covey_group_end());
    pthread_join(thread, NULL);
}

TEST(new_work_wakes_a_thread_that_sleeps_on_its_communicator)
{
    JOB(1, awaited_elsewhere, .env = "COVEY_SPIN=0s", .hard_timeout_s = 20);
}

struct treadmill {
    covey_request *request;
    const struct notice *until;
    struct notice stopped;
};

static void tread(void *argument, covey_status status)
{
    struct treadmill *mill = argument;
    if (mill->until->calls) {
        take_notice(&mill->stopped, status);
        return;
    }
    CHECK_OK(covey_start(mill->request));
    CHECK_OK(covey_request_notify(mill->request, tread, mill));
}

/* Another communicator gives the library's thread something to do at every turn. */
static void never_idle(struct rank *self)
{
    enum { BYTES = 100000 };
    char *bytes = check_alloc(2 * BYTES);
    struct notice lonely = {0};
    struct treadmill mill = {.until = &lonely};
    covey_comm *busy;
    CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &busy));
    CHECK_OK(covey_broadcast(busy, bytes, bytes + BYTES, BYTES, COVEY_INT8, 0,
                             COVEY_OPTS(.request = &mill.request, .persistent = 1)));
    CHECK_OK(covey_recv(self->comm, NULL, 0, COVEY_INT8, 0, 0,
                        COVEY_OPTS(.request = &lonely.request, .timeout_ms = 200)));
    CHECK_OK(covey_request_notify(lonely.request, free_and_count, &lonely));
    tread(&mill, COVEY_OK);
    await_notices(&mill.stopped, 1);
    CHECK_EQUAL(lonely.status, COVEY_ERR_TIMEOUT);
    CHECK_OK(covey_request_free(mill.request));
    CHECK_OK(covey_comm_destroy(busy));
    free(bytes);
}

TEST(a_deadline_is_kept_however_busy_other_requests_are)
{
    JOB(1, never_idle, .hard_timeout_s = 10);
}

/* Each run is left to the library, and only its notice says that it has ended. */
static void *restart_until_stale(void *argument)
{
    struct notice *notice = argument;
    for (int runs = 1; covey_start(notice->request) == COVEY_OK; runs++) {
        CHECK_OK(covey_request_notify(notice->request, take_notice, notice));
        while (notice->calls < runs)
            sched_yield();
    }
    return NULL;
}

static void destroyed_under_restarts(struct rank *self)
{
    for (int round = 0; round < 200; round++) {
        struct notice notice = {0};
        covey_comm *comm;
        pthread_t thread;
        CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &comm));
        CHECK_OK(covey_barrier(comm, COVEY_OPTS(.request = &notice.request, .persistent = 1)));
        CHECK_EQUAL(pthread_create(&thread, NULL, restart_until_stale, &notice), 0);
        while (notice.calls == 0)
            sched_yield();
        CHECK_OK(covey_comm_destroy(comm));
        pthread_join(thread, NULL);
        CHECK_OK(covey_request_free(notice.request));
    }
}

TEST(a_request_that_starts_during_a_destroy_still_ends)
{
    JOB(1, destroyed_under_restarts);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_advance_with_no_further_call),
        cmocka_unit_test(a_running_request_is_pending_and_cannot_be_freed),
        cmocka_unit_test(a_long_queue_runs_in_order_and_is_awaited_in_any),
        cmocka_unit_test(a_persistent_collective_is_issued_when_it_is_started),
        cmocka_unit_test(a_running_request_cannot_be_started),
        cmocka_unit_test(a_scale_in_host_memory_is_read_at_the_call),
        cmocka_unit_test(a_notice_comes_once_whether_asked_for_early_or_late),
        cmocka_unit_test(a_callback_may_test_or_free_its_request),
        cmocka_unit_test(a_callback_may_restart_its_request),
        cmocka_unit_test(an_unattended_request_times_out),
        cmocka_unit_test(requests_are_stale_after_destroy_until_freed),
        cmocka_unit_test(callbacks_may_free_what_a_destroy_has_ended),
        cmocka_unit_test(hundreds_of_communicators_advance_side_by_side),
        cmocka_unit_test(new_work_wakes_a_thread_that_sleeps_on_its_communicator),
        cmocka_unit_test(a_deadline_is_kept_however_busy_other_requests_are),
        cmocka_unit_test(a_request_that_starts_during_a_destroy_still_ends),
    };
    return JOB_MAIN(tests, argc, argv);
}
