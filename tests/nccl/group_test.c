/* Groups and messages on host memory. */
#include <stdlib.h>

#include "nccl/ranks.h"

enum { DRIVEN = 4, LARGE = 600001 };

static void *end_no_group(UNUSED void *argument)
{
    CHECK_RESULT(ncclGroupEnd(), ncclInvalidUsage);
    return NULL;
}

static void run_ends(UNUSED struct rank *self)
{
    end_no_group(NULL);
    CHECK_SUCCESS(ncclGroupStart());
    pthread_join(start_thread(end_no_group, NULL), NULL);
    CHECK_SUCCESS(ncclGroupEnd());
    end_no_group(NULL);
}

TEST(an_end_needs_a_group_of_its_own_thread)
{
    HOST_JOB(1, run_ends, .bare = true);
}

static void run_nested(struct rank *self)
{
    int32_t one = 1, sum = 0, total = 0;
    CHECK_SUCCESS(ncclGroupStart());
    CHECK_SUCCESS(ncclGroupStart());
    CHECK_SUCCESS(ncclAllReduce(&one, &sum, 1, ncclInt32, ncclSum, world, NULL));
    CHECK_SUCCESS(ncclGroupEnd());
    CHECK_SUCCESS(ncclAllReduce(&sum, &total, 1, ncclInt32, ncclSum, world, NULL));
    job_meet(self);
    sleep_ms(20);
    CHECK_EQUAL(sum, 0);
    job_meet(self);
    CHECK_SUCCESS(ncclGroupEnd());
    CHECK_EQUAL(sum, 2);
    CHECK_EQUAL(total, 4);
}

TEST(work_starts_at_the_outermost_end_and_runs_in_order)
{
    HOST_JOB(2, run_nested);
}

static void run_two_communicators(struct rank *self)
{
    ncclComm_t other = join(self, 1);
    int32_t sum = self->rank, most = self->rank, mine = self->rank, left = -1;
    CHECK_SUCCESS(ncclGroupStart());
    CHECK_SUCCESS(ncclAllReduce(&sum, &sum, 1, ncclInt32, ncclSum, world, NULL));
    CHECK_SUCCESS(ncclRecv(&left, 1, ncclInt32, (self->rank + 2) % 3, other, NULL));
    CHECK_SUCCESS(ncclAllReduce(&most, &most, 1, ncclInt32, ncclMax, other, NULL));
    CHECK_SUCCESS(ncclSend(&mine, 1, ncclInt32, (self->rank + 1) % 3, other, NULL));
    CHECK_SUCCESS(ncclGroupEnd());
    CHECK(sum == 3 && most == 2 && left == (self->rank + 2) % 3);
    CHECK_SUCCESS(ncclCommDestroy(other));
}

TEST(a_group_spans_communicators_collectives_and_messages)
{
    HOST_JOB(3, run_two_communicators);
}

static void run_bad_call(struct rank *self)
{
    int32_t first = 1, second = 2;
    CHECK_SUCCESS(ncclGroupStart());
    CHECK_SUCCESS(ncclAllReduce(&first, &first, 1, ncclInt32, ncclSum, world, NULL));
    if (self->rank == 0) {
        CHECK_RESULT(ncclBcast(&first, 1, ncclInt32, 2, world, NULL), ncclInvalidArgument);
        CHECK_RESULT(ncclSend(&first, 1, ncclInt32, 2, world, NULL), ncclInvalidArgument);
        CHECK_RESULT(ncclRecv(&first, 1, ncclInt32, -1, world, NULL), ncclInvalidArgument);
        CHECK_RESULT(ncclSend(&first, 1, ncclNumTypes, 1, world, NULL), ncclInvalidArgument);
    }
    CHECK_SUCCESS(ncclAllReduce(&second, &second, 1, ncclInt32, ncclSum, world, NULL));
    CHECK_SUCCESS(ncclGroupEnd());
    CHECK(first == 2 && second == 4);
}

TEST(a_bad_argument_spares_the_rest_of_its_group)
{
    HOST_JOB(2, run_bad_call);
}

static void run_mixed(struct rank *self)
{
    ncclComm_t nonblocking = join(self, 0);
    CHECK_SUCCESS(ncclGroupStart());
    CHECK_SUCCESS(try_allreduce(world));
    ncclResult_t call = try_allreduce(nonblocking), end = ncclGroupEnd();
    CHECK_RESULT(call == ncclSuccess ? end : call, ncclInvalidUsage);
    end_no_group(NULL);
    check_members(self, world, FIRST(1));
    CHECK_SUCCESS(ncclCommDestroy(nonblocking));
}

TEST(blocking_and_nonblocking_communicators_do_not_mix)
{
    HOST_JOB(1, run_mixed);
}

static void run_simulated(struct rank *self)
{
    ncclSimInfo_t info = {{sizeof info, NCCL_SIMULATION_MAGIC, NCCL_VERSION}};
    int32_t one = 1, sum = 0;
    if (self->rank == 0) {
        CHECK_SUCCESS(ncclGroupStart());
        CHECK_SUCCESS(ncclAllReduce(&one, &sum, 1, ncclInt32, ncclSum, world, NULL));
        CHECK_RESULT(ncclGroupSimulateEnd(&info), ncclInvalidUsage);
        end_no_group(NULL);
    }
    check_members(self, world, FIRST(2));
    CHECK_EQUAL(sum, 0);
}

TEST(a_simulated_end_closes_the_group_and_drops_its_calls)
{
    HOST_JOB(2, run_simulated);
}

/* ---- One thread drives all ranks ---- */

#define GROUP_OF(count, call)             \
    do {                                  \
        CHECK_SUCCESS(ncclGroupStart());  \
        for (int i = 0; i < (count); i++) \
            CHECK_SUCCESS(call);          \
        CHECK_SUCCESS(ncclGroupEnd());    \
    } while (0)

static void init_driven(struct rank *self, ncclComm_t *comms)
{
    ncclUniqueId id = fresh_id(self);
    GROUP_OF(DRIVEN, ncclCommInitRank(&comms[i], DRIVEN, id, i));
    check_all_work(comms, DRIVEN);
}

static void run_driven_life(struct rank *self)
{
    ncclComm_t comms[DRIVEN], halves[DRIVEN];
    ncclWindow_t windows[DRIVEN];
    init_driven(self, comms);
    GROUP_OF(DRIVEN, ncclCommSplit(comms[i], i / 2, 0, &halves[i], NULL));
    check_all_work(halves, 2);
    check_all_work(halves + 2, 2);
    GROUP_OF(DRIVEN, ncclCommWindowRegister(comms[i], &halves[i], 8, &windows[i], 0));
    GROUP_OF(DRIVEN, ncclCommSuspend(comms[i], NCCL_SUSPEND_MEM));
    GROUP_OF(DRIVEN, ncclCommResume(comms[i]));
    check_all_work(comms, DRIVEN);
    GROUP_OF(DRIVEN, ncclCommAbort(halves[i]));
    GROUP_OF(DRIVEN, ncclCommFinalize(comms[i]));
    GROUP_OF(DRIVEN, ncclCommDestroy(comms[i]));
    CHECK_RESULT(try_allreduce(comms[0]), ncclInvalidArgument);
}

TEST(one_thread_makes_splits_and_ends_all_ranks)
{
    HOST_JOB(1, run_driven_life, .bare = true);
}

static void run_driven_resizing(struct rank *self)
{
    ncclComm_t comms[DRIVEN], shrunk[DRIVEN] = {0}, grown[DRIVEN];
    const int last = DRIVEN - 1;
    ncclUniqueId id;
    init_driven(self, comms);
    GROUP_OF(last, ncclCommShrink(comms[i], &last, 1, &shrunk[i], NULL, 0));
    check_all_work(shrunk, last);
    CHECK_SUCCESS(ncclCommGetUniqueId(shrunk[0], &id));
    GROUP_OF(DRIVEN, ncclCommGrow(shrunk[i], DRIVEN, i == 0 || i == last ? &id : NULL,
                                  i == last ? i : -1, &grown[i], NULL));
    check_all_work(grown, DRIVEN);
    destroy_all(comms, DRIVEN);
    destroy_all(shrunk, last);
    destroy_all(grown, DRIVEN);
}

TEST(one_thread_shrinks_and_grows_all_ranks)
{
    HOST_JOB(1, run_driven_resizing, .bare = true);
}

static void run_driven_exchange(struct rank *self)
{
    ncclComm_t comms[DRIVEN];
    int32_t sent[DRIVEN][DRIVEN], got[DRIVEN][DRIVEN] = {0};
    init_driven(self, comms);
    CHECK_SUCCESS(ncclGroupStart());
    for (int i = 0; i < DRIVEN; i++)
        for (int peer = 0; peer < DRIVEN; peer++) {
            sent[i][peer] = 100 + 10 * i + peer;
            CHECK_SUCCESS(ncclSend(&sent[i][peer], 1, ncclInt32, peer, comms[i], NULL));
            CHECK_SUCCESS(ncclRecv(&got[i][peer], 1, ncclInt32, peer, comms[i], NULL));
        }
    CHECK_SUCCESS(ncclGroupEnd());
    for (int i = 0; i < DRIVEN; i++)
        for (int peer = 0; peer < DRIVEN; peer++)
            CHECK_EQUAL(got[i][peer], sent[peer][i]);
    destroy_all(comms, DRIVEN);
}

TEST(one_thread_exchanges_messages_among_all_ranks)
{
    HOST_JOB(1, run_driven_exchange, .bare = true);
}

/* ---- Messages ---- */

static ncclResult_t pass(const struct rank *self, int32_t *numbers, size_t count)
{
    return self->rank == 0 ? ncclSend(numbers, count, ncclInt32, 1, world, NULL)
                           : ncclRecv(numbers, count, ncclInt32, 0, world, NULL);
}

/* One side has a group, and the other lone calls. */
static void pass_in_order(struct rank *self, bool grouped)
{
    static const size_t counts[] = {LARGE, 1, 0, 1, 1, 0, 5000};
    size_t total = 0, done = 0;
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        total += counts[i];
    int32_t *numbers = check_alloc(total * sizeof *numbers);
    for (size_t i = 0; self->rank == 0 && i < total; i++)
        numbers[i] = (int32_t)i + 1;
    CHECK_SUCCESS(grouped ? ncclGroupStart() : ncclSuccess);
    for (size_t i = 0; i < COUNT_OF(counts); done += counts[i++])
        CHECK_SUCCESS(pass(self, counts[i] ? numbers + done : NULL, counts[i]));
    CHECK_SUCCESS(grouped ? ncclGroupEnd() : ncclSuccess);
    for (size_t i = 0; i < total; i++)
        CHECK_EQUAL(numbers[i], i + 1);
    free(numbers);
}

static void run_order(struct rank *self)
{
    pass_in_order(self, self->rank == 0);
    pass_in_order(self, self->rank == 1);
}

TEST(messages_to_one_peer_match_in_the_order_of_issue)
{
    HOST_JOB(2, run_order);
}

static void run_empty_message(struct rank *self)
{
    int32_t number = 7 * (self->rank == 0);
    if (self->rank == 0) {
        CHECK_SUCCESS(ncclGroupStart());
        CHECK_SUCCESS(pass(self, NULL, 0));
        CHECK_SUCCESS(pass(self, &number, 1));
        ncclGroupEnd();
    } else {
        CHECK_RESULT(pass(self, &number, 1), ncclInvalidUsage);
    }
    job_meet(self);
}

TEST(an_empty_message_takes_a_place_in_that_order)
{
    HOST_JOB(2, run_empty_message);
}

/* Rank 1 receives only once rank 2 has. */
static void run_independent(struct rank *self)
{
    int32_t *numbers = check_alloc(LARGE * sizeof *numbers);
    if (self->rank == 0) {
        numbers[LARGE - 1] = 7;
        GROUP_OF(2, ncclSend(numbers, LARGE, ncclInt32, 1 + i, world, NULL));
    } else {
        job_await(self, 0, self->rank == 1);
        CHECK_SUCCESS(pass(self, numbers, LARGE));
        job_post(self, 0);
    }
    CHECK_EQUAL(numbers[LARGE - 1], 7);
    free(numbers);
}

TEST(messages_to_different_peers_progress_independently)
{
    HOST_JOB(3, run_independent);
}

static void run_to_self(struct rank *self)
{
    int32_t sent[] = {1, 2}, got[] = {0, 0};
    CHECK_SUCCESS(ncclGroupStart());
    CHECK_SUCCESS(ncclRecv(&got[0], 1, ncclInt32, self->rank, world, NULL));
    CHECK_SUCCESS(ncclSend(&sent[1], 1, ncclInt32, self->rank, world, NULL));
    CHECK_SUCCESS(ncclSend(&sent[0], 1, ncclInt32, self->rank, world, NULL));
    CHECK_SUCCESS(ncclRecv(&got[1], 1, ncclInt32, self->rank, world, NULL));
    CHECK_SUCCESS(ncclGroupEnd());
    CHECK(got[0] == 2 && got[1] == 1);
    GROUP_OF(2, i ? ncclRecv(sent, 2, ncclInt32, self->rank, world, NULL)
                  : ncclSend(sent, 2, ncclInt32, self->rank, world, NULL));
    CHECK(sent[0] == 1 && sent[1] == 2);
}

TEST(a_rank_sends_to_itself_within_a_group)
{
    HOST_JOB(1, run_to_self);
    HOST_JOB(2, run_to_self);
}

static void run_unmatched_self(struct rank *self)
{
    int32_t number = 0;
    CHECK_RESULT(ncclSend(&number, 1, ncclInt32, self->rank, world, NULL), ncclInvalidUsage);
    CHECK_RESULT(ncclRecv(&number, 1, ncclInt32, self->rank, world, NULL), ncclInvalidUsage);
    CHECK_SUCCESS(ncclGroupStart());
    CHECK_SUCCESS(ncclSend(&number, 1, ncclInt32, self->rank, world, NULL));
    CHECK_RESULT(ncclGroupEnd(), ncclInvalidUsage);
    job_meet(self);
}

TEST(a_message_to_self_needs_its_other_half_in_the_same_group)
{
    HOST_JOB(2, run_unmatched_self);
}

static void run_failing_group(struct rank *self)
{
    int32_t numbers[2] = {0};
    int size = 0;
    ncclComm_t other = join(self, 1);
    CHECK_SUCCESS(ncclGroupStart());
    CHECK_SUCCESS(ncclSend(numbers, 1, ncclInt32, 0, world, NULL));
    CHECK_SUCCESS(ncclRecv(numbers, 2, ncclInt32, 0, world, NULL));
    CHECK_SUCCESS(ncclCommDestroy(other));
    CHECK_RESULT(ncclGroupEnd(), ncclInvalidUsage);
    CHECK_RESULT(ncclCommCount(other, &size), ncclInvalidArgument, "destroyed");
}

TEST(a_group_whose_message_to_self_differs_fails_and_still_destroys)
{
    HOST_JOB(1, run_failing_group);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_end_needs_a_group_of_its_own_thread),
        cmocka_unit_test(work_starts_at_the_outermost_end_and_runs_in_order),
        cmocka_unit_test(a_group_spans_communicators_collectives_and_messages),
        cmocka_unit_test(a_bad_argument_spares_the_rest_of_its_group),
        cmocka_unit_test(blocking_and_nonblocking_communicators_do_not_mix),
        cmocka_unit_test(a_simulated_end_closes_the_group_and_drops_its_calls),
        cmocka_unit_test(one_thread_makes_splits_and_ends_all_ranks),
        cmocka_unit_test(one_thread_shrinks_and_grows_all_ranks),
        cmocka_unit_test(one_thread_exchanges_messages_among_all_ranks),
        cmocka_unit_test(messages_to_one_peer_match_in_the_order_of_issue),
        cmocka_unit_test(an_empty_message_takes_a_place_in_that_order),
        cmocka_unit_test(messages_to_different_peers_progress_independently),
        cmocka_unit_test(a_rank_sends_to_itself_within_a_group),
        cmocka_unit_test(a_message_to_self_needs_its_other_half_in_the_same_group),
        cmocka_unit_test(a_group_whose_message_to_self_differs_fails_and_still_destroys),
    };
    return JOB_MAIN(tests, argc, argv);
}
