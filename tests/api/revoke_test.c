/* Revoking and aborting. */
#include "api/recovery.h"

/* No rank's call has a partner or a deadline, and rank 5 makes none. */
static void wait_in_vain(struct rank *self)
{
    const struct recipe recipes[] = {
        {DO_ALLREDUCE, .count = LARGE},          {DO_ALLREDUCE, NONBLOCKING, .count = LARGE},
        {DO_SEND, .count = LARGE, .peer = 5},    {DO_RECV, PERSISTENT, .count = SMALL, .peer = 5},
        {DO_RECV_ANY, .count = SMALL, .tag = 1},
    };
    int revoker = *(const int *)self->argument;
    job_meet(self);
    pthread_t thread = self->rank == revoker ? start_thread(revoke_soon, self->comm) : 0;
    if (self->rank < 5)
        CHECK_STATUS(trial_try(self->comm, &recipes[self->rank]), COVEY_ERR_REVOKED,
                     NAMED(revoker));
    await_failure(self->comm);
    CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_REVOKED, NAMED(revoker), "revoked");
    if (thread)
        pthread_join(thread, NULL);
    job_meet(self);
}

TEST(a_revoke_from_any_thread_ends_every_wait_and_names_its_rank)
{
    for (int revoker = 0; revoker < 6; revoker += 5) {
        JOB(6, wait_in_vain, &revoker, .env = "COVEY_TIMEOUT=never");
        JOB(6, wait_in_vain, &revoker, .threads = ALL_THREADS);
    }
}

static void wait_in_others(struct rank *self)
{
    covey_comm *child = UNCHANGED;
    struct trial trials[2];
    job_meet(self);
    if (self->rank == 0) {
        revoke_soon(self->comm);
    } else if (self->rank == 1) {
        CHECK_STATUS(covey_comm_split(self->comm, 0, 0, NULL, &child), COVEY_ERR_REVOKED, NAMED(0));
        CHECK(child == UNCHANGED);
    } else {
        CHECK_OK(covey_group_begin());
        trial_open(&trials[0], self->comm, RECIPE(DO_SEND, .count = LARGE));
        trial_open(&trials[1], self->comm, RECIPE(DO_RECV, .count = LARGE));
        for (int i = 0; i < 2; i++)
            trial_issue(&trials[i]);
        covey_status status = covey_group_end();
        if (status != COVEY_OK) /* or the calls themselves came after the revoke */
            CHECK_STATUS(status, COVEY_ERR_REVOKED, NAMED(0));
        CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_REVOKED);
        for (int i = 0; i < 2; i++) {
            trial_check_bounds(&trials[i]);
            trial_close(&trials[i]);
        }
    }
    job_meet(self);
}

TEST(a_revoke_ends_a_split_and_a_group)
{
    JOB(3, wait_in_others);
}

static void revoked_for_good(struct rank *self)
{
    const volatile uint32_t *word;
    covey_comm *child, *other = UNCHANGED;
    CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &child));
    CHECK_OK(covey_comm_status_word(self->comm, &word));
    job_meet(self);
    if (self->rank == self->size - 1)
        CHECK_OK(covey_comm_revoke(self->comm));
    while (__atomic_load_n(word, __ATOMIC_ACQUIRE) == COVEY_OK)
        sleep_ms(1);
    CHECK_EQUAL(__atomic_load_n(word, __ATOMIC_ACQUIRE), COVEY_ERR_REVOKED);
    CHECK_OK(covey_comm_revoke(self->comm));
    for (enum verb verb = DO_ALLREDUCE; verb < VERBS; verb++)
        for (enum manner manner = BLOCKING; manner < MANNERS; manner++)
            CHECK_STATUS(TRY(self->comm, verb, manner, .count = manner), COVEY_ERR_REVOKED,
                         NAMED(self->size - 1));
    CHECK_STATUS(covey_comm_split(self->comm, 0, 0, NULL, &other), COVEY_ERR_REVOKED);
    CHECK(other == UNCHANGED);
    check_members(self, child, FIRST(self->size));
    CHECK_OK(covey_comm_destroy(child));
}

TEST(a_revoke_is_for_good_reaches_idle_ranks_and_spares_children)
{
    JOB(1, revoked_for_good);
    JOB(5, revoked_for_good);
}

static void revoked_too_late(struct rank *self)
{
    CHECK_STATUS(TRY(self->comm, DO_ALLREDUCE, .count = SMALL + (size_t)self->rank),
                 COVEY_ERR_MISMATCH);
    job_meet(self);
    CHECK_OK(covey_comm_revoke(self->comm));
    job_meet(self);
    sleep_ms(50);
    CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_MISMATCH, "do not match");
}

TEST(an_earlier_failure_stays_the_cause)
{
    JOB(3, revoked_too_late);
}

static void revoked_by_all(struct rank *self)
{
    job_meet(self);
    pthread_t thread = start_thread(revoke_soon, self->comm);
    revoke_soon(self->comm);
    pthread_join(thread, NULL);
    CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_REVOKED, "revoked");
    shrink_to(self, FIRST(self->size));
}

TEST(all_may_revoke_at_once_and_then_go_on_together)
{
    JOB(4, revoked_by_all);
}

static void aborted(struct rank *self)
{
    struct trial pending;
    if (self->rank == 0)
        BEGIN(&pending, self->comm, DO_RECV, NONBLOCKING, .count = SMALL, .peer = 1);
    job_meet(self);
    if (self->rank != 0) {
        /* These two wait for each other, so a mere leave would not end it. */
        CHECK_STATUS(TRY(self->comm, DO_RECV, .count = SMALL, .peer = 3 - self->rank),
                     COVEY_ERR_REVOKED, NAMED(0));
        shrink_to(self, BIT(1) | BIT(2));
        return;
    }
    CHECK_OK(covey_comm_abort(self->comm));
    self->comm = NULL;
    covey_status status = trial_finish(&pending);
    CHECK(status == COVEY_ERR_REVOKED || status == COVEY_ERR_STALE);
    trial_check_untouched(&pending);
    trial_close(&pending);
}

TEST(an_abort_ends_all_waits_and_the_others_go_on)
{
    JOB(3, aborted);
    JOB(3, aborted, .threads = ALL_THREADS);
}

TEST(null_is_refused_by_revoke_and_accepted_by_abort)
{
    assert_int_equal(covey_comm_revoke(NULL), COVEY_ERR_ARGUMENT);
    assert_non_null(strstr(covey_last_error(), "NULL"));
    assert_int_equal(covey_comm_abort(NULL), COVEY_OK);
}

/* Data is on the move when the revoke comes. */
static void revoked_at_work(struct rank *self)
{
    const struct recipe *recipe = self->argument;
    struct trial trial;
    trial_open(&trial, self->comm, recipe);
    job_meet(self);
    pthread_t thread = self->rank == 1 ? start_thread(revoke_soon, self->comm) : 0;
    covey_status status;
    while ((status = trial_attempt(&trial)) == COVEY_OK)
        ;
    CHECK_STATUS(status, COVEY_ERR_REVOKED, NAMED(1));
    trial_check_bounds(&trial);
    trial_refill(&trial);
    if (thread)
        pthread_join(thread, NULL);
    shrink_to(self, FIRST(self->size));
    trial_check_untouched(&trial);
    trial_close(&trial);
}

TEST(a_revoke_in_the_midst_of_traffic_leaves_the_buffers_to_the_caller)
{
    JOB(3, revoked_at_work, RECIPE(DO_ALLREDUCE, .count = LARGE, .in_place = true));
    JOB(3, revoked_at_work, RECIPE(DO_ALLGATHER, PERSISTENT, .count = LARGE / 3),
        .threads = ALL_THREADS);
    JOB(3, revoked_at_work, RECIPE(DO_BROADCAST, NONBLOCKING, .count = LARGE));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_revoke_from_any_thread_ends_every_wait_and_names_its_rank),
        cmocka_unit_test(a_revoke_ends_a_split_and_a_group),
        cmocka_unit_test(a_revoke_is_for_good_reaches_idle_ranks_and_spares_children),
        cmocka_unit_test(an_earlier_failure_stays_the_cause),
        cmocka_unit_test(all_may_revoke_at_once_and_then_go_on_together),
        cmocka_unit_test(an_abort_ends_all_waits_and_the_others_go_on),
        cmocka_unit_test(null_is_refused_by_revoke_and_accepted_by_abort),
        cmocka_unit_test(a_revoke_in_the_midst_of_traffic_leaves_the_buffers_to_the_caller),
    };
    return JOB_MAIN(tests, argc, argv);
}
