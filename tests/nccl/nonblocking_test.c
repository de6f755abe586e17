/* Non-blocking communicators. Rank 1 comes late or never, so rank 0's call is surely in progress.
 */
#include "nccl/ranks.h"

static ncclComm_t begin_init(struct rank *self, ncclUniqueId id)
{
    ncclConfig_t config = make_config(0);
    ncclComm_t comm = NULL;
    CHECK_BEGUN(ncclCommInitRankConfig(&comm, self->size, id, self->rank, &config));
    CHECK(comm);
    return comm;
}

static void wait_for_rank_0(struct rank *self, int event)
{
    job_await(self, event, self->rank != 0);
}

static void see_in_progress(struct rank *self, ncclComm_t comm, int event)
{
    if (self->rank != 0)
        return;
    sleep_ms(10);
    CHECK_RESULT(state_of(comm), ncclInProgress);
    job_post(self, event);
}

/* As PyTorch does: first the parent's state, and then the pointer. */
static void await_child(ncclComm_t parent, ncclComm_t *child)
{
    CHECK_SUCCESS(await_state(parent));
    while (!__atomic_load_n(child, __ATOMIC_ACQUIRE))
        sleep_ms(1);
    CHECK_SUCCESS(await_state(*child));
}

static void run_life(struct rank *self)
{
    ncclUniqueId id = fresh_id(self);
    wait_for_rank_0(self, 0);
    ncclComm_t comm = begin_init(self, id);
    see_in_progress(self, comm, 0);
    CHECK_SUCCESS(await_state(comm));
    check_members(self, comm, FIRST(2));
    CHECK_BEGUN(ncclCommFinalize(comm));
    CHECK_SUCCESS(await_state(comm));
    CHECK_SUCCESS(ncclCommDestroy(comm));
}

TEST(an_init_hands_back_its_handle_before_any_peer_comes)
{
    HOST_JOB(2, run_life, .bare = true);
    HOST_JOB(2, run_life, .bare = true, .threads = ALL_THREADS);
}

static void run_grouped_init(struct rank *self)
{
    ncclConfig_t config = make_config(0);
    ncclUniqueId id = fresh_id(self);
    ncclComm_t comm = NULL;
    wait_for_rank_0(self, 0);
    CHECK_SUCCESS(ncclGroupStart());
    CHECK_BEGUN(ncclCommInitRankScalable(&comm, 2, self->rank, 1, &id, &config));
    CHECK_BEGUN(ncclGroupEnd());
    see_in_progress(self, comm, 0);
    CHECK_SUCCESS(await_state(comm));
    check_members(self, comm, FIRST(2));
    CHECK_SUCCESS(ncclCommDestroy(comm));
}

TEST(a_group_of_inits_does_not_wait_either)
{
    HOST_JOB(2, run_grouped_init, .bare = true);
}

/* Each child inherits the manner, or the next split would wait for rank 1. */
static void run_splits(struct rank *self)
{
    ncclComm_t line[3] = {join(self, 0)};
    for (int i = 0; i < 2; i++) {
        wait_for_rank_0(self, i);
        CHECK_BEGUN(ncclCommSplit(line[i], 0, 0, &line[i + 1], NULL));
        see_in_progress(self, line[i], i);
        await_child(line[i], &line[i + 1]);
        check_members(self, line[i + 1], FIRST(2));
    }
    ncclComm_t none = NULL;
    CHECK_BEGUN(ncclCommSplit(line[0], NCCL_SPLIT_NOCOLOR, 0, &none, NULL));
    CHECK_SUCCESS(await_state(line[0]));
    CHECK(!none);
    destroy_all(line, 3);
}

TEST(a_split_does_not_wait_and_its_child_inherits_that)
{
    HOST_JOB(2, run_splits, .bare = true);
}

static void run_shrink(struct rank *self)
{
    ncclComm_t comm = join(self, 0), child = NULL;
    if (self->rank < 2) {
        wait_for_rank_0(self, 0);
        CHECK_BEGUN(ncclCommShrink(comm, (int[]){2}, 1, &child, NULL, 0));
        job_post(self, 0);
        await_child(comm, &child);
        check_members(self, child, FIRST(2));
    }
    job_meet(self);
    destroy_all((ncclComm_t[]){child, comm}, 2);
}

TEST(a_shrink_does_not_wait)
{
    HOST_JOB(3, run_shrink, .bare = true);
}

static void run_aborted_init(struct rank *self)
{
    int aborter = *(const int *)self->argument;
    ncclUniqueId id = fresh_id(self);
    if (self->rank == aborter) {
        ncclComm_t comm = begin_init(self, id), child = NULL;
        sleep_ms(20);
        CHECK_RESULT(state_of(comm), ncclInProgress);
        CHECK_RESULT(try_allreduce(comm), ncclInvalidArgument);
        CHECK_RESULT(ncclCommSplit(comm, 0, 0, &child, NULL), ncclInvalidArgument);
        CHECK_SUCCESS(ncclCommAbort(comm));
    }
    ncclComm_t next = join(self, 0);
    check_members(self, next, FIRST(2));
    CHECK_SUCCESS(ncclCommDestroy(next));
}

TEST(an_init_in_progress_refuses_calls_and_can_be_aborted)
{
    for (int aborter = 0; aborter < 2; aborter++)
        HOST_JOB(2, run_aborted_init, &aborter, .bare = true);
}

static void run_aborted_at_once(struct rank *self)
{
    for (int round = 0; round < 3; round++)
        CHECK_SUCCESS(ncclCommAbort(begin_init(self, fresh_id(self))));
    job_meet(self);
}

TEST(an_abort_may_meet_an_init_at_any_point)
{
    HOST_JOB(2, run_aborted_at_once, .bare = true);
}

static void run_aborted_split(struct rank *self)
{
    ncclComm_t comm = join(self, 0), child = NULL;
    job_meet(self);
    if (self->rank == 0) {
        CHECK_BEGUN(ncclCommSplit(comm, 0, 0, &child, NULL));
        see_in_progress(self, comm, 0);
        CHECK_RESULT(try_allreduce(comm), ncclInvalidArgument);
        CHECK_SUCCESS(ncclCommAbort(comm));
        CHECK_SUCCESS(ncclCommAbort(child));
    }
    job_meet(self);
    if (self->rank != 0)
        CHECK_SUCCESS(ncclCommDestroy(comm));
}

TEST(a_split_in_progress_can_be_aborted)
{
    HOST_JOB(2, run_aborted_split, .bare = true);
}

static void run_aborted_finalize(struct rank *self)
{
    ncclComm_t comm = join(self, 0);
    check_members(self, comm, FIRST(2));
    job_meet(self);
    wait_for_rank_0(self, 0);
    CHECK_BEGUN(ncclCommFinalize(comm));
    CHECK_SUCCESS(ncclCommAbort(comm));
    job_post(self, 0);
}

TEST(a_finalize_can_be_aborted)
{
    HOST_JOB(2, run_aborted_finalize, .bare = true);
}

static void run_failed_init(struct rank *self)
{
    ncclUniqueId id = fresh_id(self);
    if (self->rank != 0)
        return;
    ncclComm_t comm = begin_init(self, id);
    CHECK_RESULT(await_state(comm), ncclTimeout, "rank 1");
    CHECK(try_allreduce(comm) != ncclSuccess);
    CHECK_SUCCESS(ncclCommAbort(comm));
}

TEST(the_failure_of_an_init_becomes_its_state)
{
    HOST_JOB(2, run_failed_init, .bare = true, .env = "COVEY_TIMEOUT=200ms");
}

static void run_lonely_init(struct rank *self)
{
    ncclUniqueId id = fresh_id(self);
    if (self->rank == 1) {
        ncclComm_t comm = begin_init(self, id);
        CHECK_RESULT(ncclCommRevoke(comm, 0), ncclInvalidArgument, "not ready");
        CHECK_SUCCESS(ncclCommDestroy(comm));
    }
    job_meet(self);
}

TEST(an_init_in_progress_cannot_be_revoked_and_a_destroy_ends_it)
{
    HOST_JOB(2, run_lonely_init, .bare = true);
}

static void run_refused_grow(struct rank *self)
{
    ncclComm_t comm = join(self, 0), grown = NULL, child = NULL;
    CHECK_BEGUN(ncclCommGrow(comm, 3, NULL, -1, &grown, NULL));
    CHECK_RESULT(await_state(comm), ncclInvalidArgument, "no member passed the id");
    CHECK_BEGUN(ncclCommSplit(comm, 0, 0, &child, NULL));
    await_child(comm, &child);
    check_members(self, child, FIRST(2));
    destroy_all((ncclComm_t[]){grown, child, comm}, 3);
}

TEST(a_failed_call_is_the_state_only_until_the_next)
{
    HOST_JOB(2, run_refused_grow, .bare = true);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_init_hands_back_its_handle_before_any_peer_comes),
        cmocka_unit_test(a_group_of_inits_does_not_wait_either),
        cmocka_unit_test(a_split_does_not_wait_and_its_child_inherits_that),
        cmocka_unit_test(a_shrink_does_not_wait),
        cmocka_unit_test(an_init_in_progress_refuses_calls_and_can_be_aborted),
        cmocka_unit_test(an_abort_may_meet_an_init_at_any_point),
        cmocka_unit_test(a_split_in_progress_can_be_aborted),
        cmocka_unit_test(a_finalize_can_be_aborted),
        cmocka_unit_test(the_failure_of_an_init_becomes_its_state),
        cmocka_unit_test(an_init_in_progress_cannot_be_revoked_and_a_destroy_ends_it),
        cmocka_unit_test(a_failed_call_is_the_state_only_until_the_next),
    };
    return JOB_MAIN(tests, argc, argv);
}
