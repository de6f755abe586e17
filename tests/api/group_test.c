/* Groups: calls wait for nobody until the outermost end. */
#include <pthread.h>
#include <stdlib.h>

#include "support/sweep.h"

enum { DRIVEN = 4, LARGE = 200003 };

static void exchange_with_all(struct rank *self)
{
    struct trial *trials = check_alloc(2 * (size_t)self->size * sizeof *trials);
    for (size_t count = 1; count <= LARGE; count += LARGE - 1) {
        CHECK_OK(covey_group_begin());
        for (int i = 0; i < 2 * self->size; i++)
            BEGIN(&trials[i], self->comm, i < self->size ? DO_SEND : DO_RECV, .count = count,
                  .peer = i % self->size);
        CHECK_OK(covey_group_end());
        for (int i = 0; i < 2 * self->size; i++)
            trial_conclude(&trials[i]);
    }
    free(trials);
}

TEST(opposing_sends_do_not_wait_for_each_other)
{
    JOB(2, exchange_with_all);
    JOB(7, exchange_with_all);
}

/* Rank 1 makes its call only once rank 0 is past the inner end. */
static void nested(struct rank *self)
{
    struct trial inner, outer;
    job_await(self, 0, self->rank);
    CHECK_OK(covey_group_begin());
    CHECK_OK(covey_group_begin());
    BEGIN(&inner, self->comm, DO_ALLREDUCE, .count = 10);
    CHECK_OK(covey_group_end());
    job_post(self, 0);
    trial_check_untouched(&inner);
    BEGIN(&outer, self->comm, DO_ALLGATHER, .count = 10);
    CHECK_OK(covey_group_end());
    trial_conclude(&inner);
    trial_conclude(&outer);
}

TEST(only_the_outermost_end_starts_calls)
{
    JOB(2, nested);
}

static void unbalanced(struct rank *self)
{
    CHECK_STATUS(covey_group_end(), COVEY_ERR_ARGUMENT, "no open group");
    CHECK_OK(covey_group_begin());
    CHECK_OK(covey_group_end());
    CHECK_STATUS(covey_group_end(), COVEY_ERR_ARGUMENT, "no open group");
    RUN(self->comm, DO_ALLREDUCE, .count = 1);
}

TEST(an_end_needs_a_beginning)
{
    JOB(1, unbalanced);
}

static void crossed_comms(struct rank *self)
{
    covey_comm *comms[3] = {self->comm};
    struct trial trials[3][COLLECTIVES];
    CHECK_OK(covey_comm_split(self->comm, 0, -self->rank, NULL, &comms[1]));
    CHECK_OK(covey_comm_split(self->comm, self->rank % 2, 0, NULL, &comms[2]));
    CHECK_OK(covey_group_begin());
    for (int i = self->rank; i < self->rank + 3; i++)
        EACH_COLLECTIVE (verb)
            BEGIN(&trials[i % 3][verb], comms[i % 3], verb, .count = verb % 2 ? 30000 : 3);
    CHECK_OK(covey_group_end());
    for (int i = 0; i < 3; i++)
        EACH_COLLECTIVE (verb)
            trial_conclude(&trials[i][verb]);
    CHECK_OK(covey_comm_destroy(comms[1]));
    CHECK_OK(covey_comm_destroy(comms[2]));
}

TEST(ranks_may_name_communicators_in_any_order)
{
    JOB(4, crossed_comms);
}

static void drive(covey_comm **comms, const struct recipe *recipe)
{
    struct trial trials[DRIVEN];
    CHECK_OK(covey_group_begin());
    for (int i = 0; i < DRIVEN; i++)
        trial_begin(&trials[i], comms[i], recipe);
    CHECK_OK(covey_group_end());
    for (int i = 0; i < DRIVEN; i++)
        trial_conclude(&trials[i]);
}

static void drive_everything(covey_comm **comms)
{
    uint64_t dice = 1;
    for (int round = 0; round < 6; round++) {
        EACH_COLLECTIVE (verb) {
            struct recipe recipe = sweep_draw(&dice, verb, round ? 50 : LARGE / 4, 2);
            drive(comms, &recipe);
        }
    }
}

static void join_driven(struct rank *self, covey_comm **comms)
{
    CHECK_OK(covey_group_begin());
    for (int i = DRIVEN - 1; i >= 0; i--)
        CHECK_OK(covey_comm_from_id(&self->id, self->rank * DRIVEN + i, self->size * DRIVEN, NULL,
                                    &comms[i]));
    CHECK_OK(covey_group_end());
}

static void driver(struct rank *self)
{
    covey_comm *comms[DRIVEN], *halves[DRIVEN];
    join_driven(self, comms);
    drive_everything(comms);
    CHECK_OK(covey_group_begin());
    for (int i = 0; i < DRIVEN; i++)
        CHECK_OK(covey_comm_split(comms[i], i % 2, 0, NULL, &halves[i]));
    CHECK_OK(covey_group_end());
    for (int i = 0; i < DRIVEN; i++) {
        CHECK_EQUAL(covey_rank(comms[i]), self->rank * DRIVEN + i);
        CHECK_EQUAL(covey_rank(halves[i]), covey_rank(comms[i]) / 2);
        CHECK_OK(covey_comm_destroy(comms[i]));
    }
    drive_everything(halves);
    for (int i = 0; i < DRIVEN; i++)
        CHECK_OK(covey_comm_destroy(halves[i]));
}

TEST(one_thread_makes_splits_and_drives_several_ranks)
{
    JOB(1, driver, .bare = true);
    if (RANKS_MAY_MIX)
        JOB(2, driver, .bare = true);
}

static void splits_among_calls(struct rank *self)
{
    covey_comm *children[2];
    struct trial trials[2];
    CHECK_OK(covey_group_begin());
    for (int i = 0; i < 2; i++) {
        CHECK_OK(covey_comm_split(self->comm, self->rank >> i & 1, 0, NULL, &children[i]));
        BEGIN(&trials[i], self->comm, DO_ALLREDUCE, .count = 100);
    }
    CHECK_OK(covey_group_end());
    for (int i = 0; i < 2; i++) {
        trial_conclude(&trials[i]);
        CHECK_EQUAL(covey_rank(children[i]), self->rank >> (1 - i) & 1);
        RUN(children[i], DO_ALLGATHER, .count = 3);
        CHECK_OK(covey_comm_destroy(children[i]));
    }
}

TEST(a_group_may_hold_several_splits_of_one_communicator)
{
    JOB(4, splits_among_calls);
}

static void failed_join(struct rank *self)
{
    covey_comm *comm = NULL;
    CHECK_OK(covey_group_begin());
    CHECK_OK(covey_comm_from_id(&self->id, 0, 2, COVEY_CONFIG(.timeout_ms = 100), &comm));
    CHECK_STATUS(covey_group_end(), COVEY_ERR_TIMEOUT, "rank 1");
    CHECK(comm == NULL);
}

TEST(the_end_reports_a_communicator_that_was_not_made)
{
    JOB(1, failed_join, .bare = true);
}

static void with_request(struct rank *self)
{
    struct trial trial;
    job_await(self, 0, self->rank);
    CHECK_OK(covey_group_begin());
    BEGIN(&trial, self->comm, DO_ALLREDUCE, NONBLOCKING, .count = 10);
    CHECK_STATUS(covey_test(trial.request), COVEY_PENDING);
    CHECK_STATUS(covey_wait(trial.request), COVEY_ERR_ARGUMENT, "covey_group_end");
    CHECK_OK(covey_group_end());
    job_post(self, 0);
    trial_conclude(&trial);
}

TEST(the_end_does_not_wait_for_a_call_with_a_request)
{
    JOB(2, with_request);
}

static void with_refusal(struct rank *self)
{
    struct trial before, after;
    CHECK_OK(covey_group_begin());
    BEGIN(&before, self->comm, DO_ALLREDUCE, .count = 10);
    CHECK_STATUS(covey_allreduce(self->comm, NULL, NULL, 1, COVEY_INT8, COVEY_SUM, NULL),
                 COVEY_ERR_ARGUMENT);
    BEGIN(&after, self->comm, DO_ALLTOALL, .count = 10);
    CHECK_OK(covey_group_end());
    trial_conclude(&before);
    trial_conclude(&after);
}

TEST(a_refused_call_affects_only_itself)
{
    JOB(3, with_refusal);
}

static void with_failure(struct rank *self)
{
    covey_comm *doomed;
    struct trial bad, good;
    CHECK_OK(covey_comm_split(self->comm, 0, 0, COVEY_CONFIG(.name = "doomed"), &doomed));
    CHECK_OK(covey_group_begin());
    trial_open(&bad, doomed, RECIPE(DO_ALLREDUCE, .count = 10 + (size_t)self->rank));
    CHECK_OK(trial_issue(&bad));
    BEGIN(&good, self->comm, DO_ALLREDUCE, .count = LARGE);
    job_meet(self);
    CHECK_STATUS(covey_group_end(), COVEY_ERR_MISMATCH, "doomed");
    trial_check_bounds(&bad);
    trial_close(&bad);
    trial_conclude(&good);
    CHECK_OK(covey_comm_destroy(doomed));
}

TEST(the_end_returns_a_failure_and_finishes_the_other_calls)
{
    JOB(2, with_failure);
}

static void *reduce_at_once(void *comm)
{
    RUN(comm, DO_ALLREDUCE, .count = 10);
    return NULL;
}

static void other_thread(struct rank *self)
{
    pthread_t thread;
    CHECK_OK(covey_group_begin());
    CHECK_EQUAL(pthread_create(&thread, NULL, reduce_at_once, self->comm), 0);
    pthread_join(thread, NULL);
    CHECK_OK(covey_group_end());
}

TEST(a_group_belongs_to_its_thread)
{
    JOB(2, other_thread);
}

static void destroyed_within(struct rank *self)
{
    struct trial trial;
    CHECK_OK(covey_group_begin());
    BEGIN(&trial, self->comm, DO_ALLREDUCE, .count = 10);
    job_leave(self);
    CHECK_STATUS(covey_group_end(), COVEY_ERR_STALE);
    trial_close(&trial);
}

TEST(a_call_is_stale_if_its_communicator_ends_before_the_group)
{
    JOB(1, destroyed_within);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(opposing_sends_do_not_wait_for_each_other),
        cmocka_unit_test(only_the_outermost_end_starts_calls),
        cmocka_unit_test(an_end_needs_a_beginning),
        cmocka_unit_test(ranks_may_name_communicators_in_any_order),
        cmocka_unit_test(one_thread_makes_splits_and_drives_several_ranks),
        cmocka_unit_test(a_group_may_hold_several_splits_of_one_communicator),
        cmocka_unit_test(the_end_reports_a_communicator_that_was_not_made),
        cmocka_unit_test(the_end_does_not_wait_for_a_call_with_a_request),
        cmocka_unit_test(a_refused_call_affects_only_itself),
        cmocka_unit_test(the_end_returns_a_failure_and_finishes_the_other_calls),
        cmocka_unit_test(a_group_belongs_to_its_thread),
        cmocka_unit_test(a_call_is_stale_if_its_communicator_ends_before_the_group),
    };
    return JOB_MAIN(tests, argc, argv);
}
