/* Mismatches, lost and late peers, and the calls that end or repair a communicator. */
#include <signal.h>
#include <string.h>

#include "nccl/ranks.h"

#define WARN_SOON "COVEY_WARN_AFTER=30ms"

static void check_failed(ncclResult_t result, ncclResult_t wanted, const char *culprit)
{
    CHECK_RESULT(result, wanted, culprit);
    CHECK_RESULT(state_of(world), wanted);
    CHECK(strstr(ncclGetLastError(world), culprit));
}

static void abort_world(void)
{
    CHECK_SUCCESS(ncclCommAbort(world));
    world = NULL;
}

/* Those so far, since a slow start may have caused some. All ranks call it. */
static int count_warnings(struct rank *self)
{
    job_meet(self);
    int count = count_logged("covey warning");
    job_meet(self);
    return count;
}

/* Under WARN_SOON, the proof that a call has begun and is waiting. */
static void await_warnings(int count)
{
    while (count_logged("covey warning") < count)
        sleep_ms(1);
}

static void *allreduce_in_vain(void *comm)
{
    ncclResult_t result = try_allreduce(comm);
    CHECK(result != ncclSuccess && result != ncclInProgress);
    return NULL;
}

static void *receive_in_vain(void *comm)
{
    int32_t number;
    CHECK_SUCCESS(ncclGroupStart());
    CHECK_SUCCESS(ncclRecv(&number, 1, ncclInt32, 1, comm, NULL));
    ncclResult_t result = ncclGroupEnd();
    CHECK(result != ncclSuccess && result != ncclInProgress);
    return NULL;
}

static void *split_in_vain(void *comm)
{
    ncclComm_t child = NULL;
    CHECK(ncclCommSplit(comm, 0, 0, &child, NULL) != ncclSuccess && !child);
    return NULL;
}

/* ---- Peers ---- */

static void run_mismatch(struct rank *self)
{
    int32_t numbers[2] = {0};
    size_t count = 1 + (size_t)self->rank;
    check_failed(ncclAllReduce(numbers, numbers, count, ncclInt32, ncclSum, world, NULL),
                 ncclInvalidUsage, "rank 1");
    CHECK_RESULT(try_allreduce(world), ncclInvalidUsage);
    job_meet(self);
}

TEST(a_mismatch_is_invalid_usage_for_good)
{
    HOST_JOB(2, run_mismatch);
}

/* As PyTorch does, the survivors deregister before they abort. */
static void run_death(struct rank *self)
{
    uint64_t buffer[8];
    void *handle;
    ncclWindow_t window;
    CHECK_SUCCESS(ncclCommRegister(world, buffer, sizeof buffer, &handle));
    CHECK_SUCCESS(ncclCommWindowRegister(world, buffer, sizeof buffer, &window, 0));
    job_meet(self);
    if (self->rank == 1)
        raise(SIGKILL);
    check_failed(try_allreduce(world), ncclRemoteError, "rank 1");
    job_post(self, 0);
    job_await(self, 0, 2);
    CHECK_SUCCESS(ncclCommDeregister(world, handle));
    CHECK_SUCCESS(ncclCommWindowDeregister(world, window));
    if (self->rank == 0)
        abort_world();
}

TEST(a_dead_peer_is_a_remote_error_that_names_it)
{
    HOST_JOB(3, run_death, .killed = BIT(1));
}

static void run_late(struct rank *self)
{
    int warnings = count_warnings(self);
    if (self->rank == 1)
        await_warnings(warnings + 1);
    check_members(self, world, FIRST(2));
}

static void run_absent(struct rank *self)
{
    job_meet(self);
    if (self->rank == 0)
        check_failed(try_allreduce(world), ncclTimeout, "rank 1");
    job_meet(self);
}

TEST(an_absent_peer_is_only_logged_unless_there_is_a_deadline)
{
    HOST_JOB(2, run_late, .env = WARN_SOON);
    job_assert_logged("allgather", "rank 1");
    HOST_JOB(2, run_absent, .env = SCALED("COVEY_TIMEOUT=700ms", "COVEY_TIMEOUT=3s"));
}

/* ---- Abort ---- */

static void run_blocked(struct rank *self)
{
    void *(*const *call)(void *) = self->argument;
    int warnings = count_warnings(self);
    if (self->rank == 0) {
        pthread_t thread = start_thread(*call, world);
        await_warnings(warnings + 1);
        abort_world();
        pthread_join(thread, NULL);
    }
    job_meet(self);
}

TEST(an_abort_from_another_thread_ends_a_blocked_call)
{
    void *(*const calls[])(void *) = {allreduce_in_vain, receive_in_vain, split_in_vain};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        HOST_JOB(2, run_blocked, &calls[i], .env = WARN_SOON);
}

static void run_deserted(struct rank *self)
{
    int warnings = count_warnings(self);
    if (self->rank == 1) {
        await_warnings(warnings + 1);
        abort_world();
    } else {
        check_failed(try_allreduce(world), ncclRemoteError, "rank 1");
    }
}

TEST(an_abort_ends_the_calls_that_wait_for_its_rank)
{
    HOST_JOB(2, run_deserted, .env = WARN_SOON);
}

static void run_idle_abort(struct rank *self)
{
    int32_t number = self->rank;
    check_members(self, world, FIRST(3));
    if (self->rank == 0)
        abort_world();
    job_meet(self);
    if (self->rank == 1)
        CHECK_SUCCESS(ncclSend(&number, 1, ncclInt32, 2, world, NULL));
    if (self->rank == 2) {
        CHECK_SUCCESS(ncclRecv(&number, 1, ncclInt32, 1, world, NULL));
        CHECK_EQUAL(number, 1);
    }
    job_meet(self);
    if (self->rank != 0)
        check_failed(try_allreduce(world), ncclRemoteError, "rank 0");
    job_meet(self);
}

TEST(an_idle_abort_fails_only_the_calls_that_need_its_rank)
{
    HOST_JOB(3, run_idle_abort);
}

/* Nothing keeps a rank from ending its communicator while others are still in the last call. */
static void run_endings(struct rank *self)
{
    for (uint64_t aborters = 0; aborters <= FIRST(3); aborters++) {
        ncclComm_t comm = join(self, 1);
        check_members(self, comm, FIRST(3));
        CHECK_SUCCESS(aborters & BIT(self->rank) ? ncclCommAbort(comm) : ncclCommDestroy(comm));
    }
}

TEST(some_ranks_abort_and_the_others_destroy)
{
    HOST_JOB(3, run_endings, .bare = true);
}

/* ---- Revoke ---- */

static void revoke_world(struct rank *self)
{
    CHECK_RESULT(ncclCommRevoke(world, 1), ncclInvalidArgument);
    check_members(self, world, FIRST(self->size));
    job_meet(self);
    CHECK_SUCCESS(ncclCommRevoke(world, 0));
    CHECK_SUCCESS(state_of(world));
    CHECK_RESULT(try_allreduce(world), ncclInvalidUsage);
    CHECK_REFUSED(ncclCommFinalize(world));
    check_place(world, self->rank, self->size);
}

static void split_by_parity(struct rank *self)
{
    ncclComm_t child = NULL;
    CHECK_SUCCESS(ncclCommSplit(world, self->rank % 2, 0, &child, NULL));
    check_members(self, child, self->rank % 2 ? BIT(1) : BIT(0) | BIT(2));
    CHECK_SUCCESS(ncclCommDestroy(child));
}

static void shrink_without_1(struct rank *self, int flags)
{
    ncclComm_t child = NULL;
    if (self->rank == 1)
        return;
    CHECK_SUCCESS(ncclCommShrink(world, (int[]){1}, 1, &child, NULL, flags));
    check_members(self, child, FIRST(self->size) & ~BIT(1));
    CHECK_SUCCESS(ncclCommDestroy(child));
}

static void run_revoked_split(struct rank *self)
{
    revoke_world(self);
    split_by_parity(self);
    CHECK_RESULT(try_allreduce(world), ncclInvalidUsage);
}

static void run_revoked_shrink(struct rank *self)
{
    revoke_world(self);
    shrink_without_1(self, 0);
    job_meet(self);
}

TEST(a_revoked_communicator_can_be_destroyed_split_or_shrunk)
{
    HOST_JOB(3, revoke_world);
    HOST_JOB(3, run_revoked_split);
    HOST_JOB(3, run_revoked_shrink);
}

static void run_revoked_reuse(struct rank *self)
{
    revoke_world(self);
    split_by_parity(self);
    split_by_parity(self);
    shrink_without_1(self, 0);
    job_meet(self);
}

TEST(a_split_does_not_use_up_a_revoked_communicator)
{
    HOST_JOB(3, run_revoked_reuse);
}

/* Ranks 0 and 2 wait for rank 1, and only rank 0 revokes. */
static void run_revoked_at_work(struct rank *self)
{
    int warnings = count_warnings(self);
    if (self->rank == 0) {
        pthread_t thread = start_thread(allreduce_in_vain, world);
        await_warnings(warnings + 2);
        CHECK_SUCCESS(ncclCommRevoke(world, 0));
        pthread_join(thread, NULL);
        CHECK_SUCCESS(state_of(world));
    } else if (self->rank == 2) {
        check_failed(try_allreduce(world), ncclRemoteError, "rank 0");
    }
    job_meet(self);
    shrink_without_1(self, 0);
}

TEST(a_revoke_stops_work_in_flight)
{
    HOST_JOB(3, run_revoked_at_work, .env = WARN_SOON);
}

/* ---- Shrink ---- */

/* The excluded ranks live on, and make no call. */
static void run_shrink(struct rank *self)
{
    const int excluded[] = {3, 0};
    ncclComm_t child = NULL, second = NULL;
    if (self->rank != 0 && self->rank != 3) {
        CHECK_RESULT(ncclCommShrink(world, (int[]){5}, 1, &child, NULL, 0), ncclInvalidArgument);
        CHECK_RESULT(ncclCommShrink(world, &self->rank, 1, &child, NULL, 0), ncclInvalidArgument);
        CHECK_RESULT(ncclCommShrink(world, NULL, 1, &child, NULL, 0), ncclInvalidArgument);
        CHECK_SUCCESS(ncclCommShrink(world, excluded, 2, &child, NULL, 0));
        CHECK_REFUSED(ncclCommShrink(world, excluded, 2, &second, NULL, 0));
        CHECK(!second);
        CHECK_SUCCESS(ncclCommDestroy(world));
        world = child;
        check_members(self, child, BIT(1) | BIT(2) | BIT(4));
    }
    job_meet(self);
}

TEST(survivors_shrink_once_and_close_up_in_order)
{
    HOST_JOB(5, run_shrink);
}

static void run_shrink_at_work(struct rank *self)
{
    int warnings = count_warnings(self);
    if (self->rank != 1) {
        pthread_t thread = start_thread(allreduce_in_vain, world);
        await_warnings(warnings + 2);
        shrink_without_1(self, NCCL_SHRINK_ABORT);
        pthread_join(thread, NULL);
    }
    job_meet(self);
}

TEST(an_aborting_shrink_cancels_the_parents_work)
{
    HOST_JOB(3, run_shrink_at_work, .env = WARN_SOON);
}

/* Only rank 0 has seen a call fail. */
static void run_shrink_after_death(struct rank *self)
{
    job_meet(self);
    if (self->rank == 1)
        raise(SIGKILL);
    if (self->rank == 0) {
        receive_in_vain(world);
        job_post(self, 0);
    }
    job_await(self, 0, 1);
    shrink_without_1(self, *(const int *)self->argument);
    abort_world();
}

TEST(survivors_shrink_after_a_death)
{
    for (int flags = 0; flags <= NCCL_SHRINK_ABORT; flags++)
        HOST_JOB(3, run_shrink_after_death, &flags, .killed = BIT(1));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mismatch_is_invalid_usage_for_good),
        cmocka_unit_test(a_dead_peer_is_a_remote_error_that_names_it),
        cmocka_unit_test(an_absent_peer_is_only_logged_unless_there_is_a_deadline),
        cmocka_unit_test(an_abort_from_another_thread_ends_a_blocked_call),
        cmocka_unit_test(an_abort_ends_the_calls_that_wait_for_its_rank),
        cmocka_unit_test(an_idle_abort_fails_only_the_calls_that_need_its_rank),
        cmocka_unit_test(some_ranks_abort_and_the_others_destroy),
        cmocka_unit_test(a_revoked_communicator_can_be_destroyed_split_or_shrunk),
        cmocka_unit_test(a_split_does_not_use_up_a_revoked_communicator),
        cmocka_unit_test(a_revoke_stops_work_in_flight),
        cmocka_unit_test(survivors_shrink_once_and_close_up_in_order),
        cmocka_unit_test(an_aborting_shrink_cancels_the_parents_work),
        cmocka_unit_test(survivors_shrink_after_a_death),
    };
    return JOB_MAIN(tests, argc, argv);
}
