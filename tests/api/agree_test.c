/* Agreeing: all who go on get the same answer, on a healthy communicator and on a failed one. */
#include "api/recovery.h"
#include "support/dice.h"

/* Each rank clears its own bit, so the answer shows who was counted. */
static uint64_t counted(const struct rank *self)
{
    return ~agreed(self->comm, ~BIT(self->rank));
}

static uint64_t flags_of(int round, int rank)
{
    uint64_t seed = dice_mix((uint64_t)round, (uint64_t)rank);
    return dice_mix(seed, 0) | dice_mix(seed, 1) | dice_mix(seed, 2);
}

static void agree_often(struct rank *self, bool healthy)
{
    for (int round = 0; round < SCALED(200, 40); round++) {
        uint64_t due = UINT64_MAX;
        for (int rank = 0; rank < self->size; rank++)
            due &= flags_of(round, rank);
        CHECK_EQUAL(agreed(self->comm, flags_of(round, self->rank)), due);
        if (healthy && round % 7 == 0)
            RUN(self->comm, DO_ALLREDUCE, .count = SMALL);
    }
}

static void healthy_then_revoked(struct rank *self)
{
    CHECK_EQUAL(agreed(self->comm, UINT64_MAX), UINT64_MAX);
    CHECK_EQUAL(agreed(self->comm, self->rank ? UINT64_MAX : 0), 0);
    agree_often(self, true);
    CHECK_OK(covey_comm_status(self->comm));
    job_meet(self);
    if (self->rank == 0)
        CHECK_OK(covey_comm_revoke(self->comm));
    agree_often(self, false);
    await_failure(self->comm);
    CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_REVOKED);
}

TEST(many_in_a_row_give_the_and_before_and_after_a_failure)
{
    JOB(1, healthy_then_revoked);
    JOB(2, healthy_then_revoked, .threads = ALL_THREADS);
    JOB(6, healthy_then_revoked);
}

static void behind_requests(struct rank *self)
{
    struct trial collective, message;
    BEGIN(&collective, self->comm, DO_ALLREDUCE, NONBLOCKING, .count = LARGE);
    if (self->rank == 0)
        BEGIN(&message, self->comm, DO_RECV, NONBLOCKING, .count = SMALL, .peer = 1);
    CHECK_EQUAL(counted(self), FIRST(self->size));
    trial_conclude(&collective);
    if (self->rank == 1)
        RUN(self->comm, DO_SEND, .count = SMALL);
    if (self->rank == 0)
        trial_conclude(&message);
}

TEST(pending_requests_are_not_disturbed)
{
    JOB(3, behind_requests);
}

/* The ranks make different numbers of calls before they notice. */
static void after_deaths(struct rank *self)
{
    uint64_t victims = *(const uint64_t *)self->argument;
    kill_ranks(self, victims);
    for (int call = 0; call <= self->rank; call++)
        CHECK_STATUS(TRY(self->comm, DO_BARRIER), COVEY_ERR_PEER_LOST);
    for (int round = 0; round < 3; round++)
        CHECK_EQUAL(counted(self), FIRST(self->size) & ~victims);
    CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_PEER_LOST, "died");
}

TEST(the_dead_are_not_counted_however_many_they_are)
{
    const uint64_t victims[] = {BIT(0), BIT(4), BIT(0) | BIT(1) | BIT(3), FIRST(5) & ~BIT(2)};
    for (size_t i = 0; i < COUNT_OF(victims); i++)
        JOB(5, after_deaths, &victims[i], .killed = victims[i]);
}

static void unnoticed_death(struct rank *self)
{
    kill_ranks(self, BIT(1));
    CHECK_EQUAL(counted(self), BIT(0) | BIT(2));
    CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_PEER_LOST, NAMED(1), "died");
}

TEST(one_that_finds_a_death_succeeds_and_fails_the_communicator)
{
    JOB(3, unnoticed_death, .killed = BIT(1));
}

static uint64_t victims_of(int round)
{
    return BIT(round % 5) | BIT((round + 1 + round / 5) % 5);
}

/* The survivors compare all the answers that they got, once they have shrunk. */
static void deaths_meanwhile(struct rank *self)
{
    int round = *(const int *)self->argument;
    uint64_t survivors = FIRST(self->size) & ~victims_of(round), answer = 0, digest = 0, all[5];
    job_meet(self);
    if (victims_of(round) & BIT(self->rank))
        die_in(500 + 1370 * round + 211 * self->rank);
    while (answer != survivors) {
        answer = counted(self);
        CHECK_EQUAL(answer & survivors, survivors);
        digest = dice_mix(digest, answer);
    }
    shrink_to(self, survivors);
    CHECK_OK(covey_allgather(self->comm, &digest, all, 1, COVEY_UINT64, NULL));
    for (int rank = 0; rank < covey_size(self->comm); rank++)
        CHECK_EQUAL(all[rank], digest);
}

TEST(survivors_get_the_same_answers_whoever_dies_meanwhile)
{
    for (int round = 0; round < SCALED(15, 5); round++)
        JOB(5, deaths_meanwhile, &round, .killed = victims_of(round));
}

static void frozen_rank(struct rank *self)
{
    uint64_t answer = 7;
    pid_t frozen = pid_of(self, 0);
    job_meet(self);
    if (self->rank == 0) {
        raise(SIGSTOP);
        CHECK_STATUS(covey_comm_agree(self->comm, 1, &answer), COVEY_ERR_NO_QUORUM);
        CHECK_EQUAL(answer, 7);
        return;
    }
    CHECK_EQUAL(counted(self), BIT(1) | BIT(2));
    CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_PEER_LOST, NAMED(0), "silent");
    if (self->rank == 1)
        thaw(frozen);
}

TEST(a_majority_leaves_a_frozen_rank_behind_and_it_is_told)
{
    JOB(3, frozen_rank, .env = IMPATIENT);
}

/* Whatever a thawed rank is still told, the survivors were told too. */
static void freezes_meanwhile(struct rank *self)
{
    const uint64_t survivors = BIT(1) | BIT(2) | BIT(4);
    pid_t frozen[] = {pid_of(self, 0), pid_of(self, 3)};
    uint64_t answer = 0, digest = 0, all[3];
    covey_status status;
    job_meet(self);
    if (!(survivors & BIT(self->rank))) {
        freeze_in(2000 + 100 * self->rank);
        while ((status = covey_comm_agree(self->comm, ~BIT(self->rank), &answer)) == COVEY_OK)
            CHECK_EQUAL(~answer & (survivors | BIT(self->rank)), survivors | BIT(self->rank));
        CHECK_STATUS(status, COVEY_ERR_NO_QUORUM);
        return;
    }
    while ((answer = counted(self)) != survivors)
        digest = dice_mix(digest, answer);
    shrink_to(self, survivors);
    CHECK_OK(covey_allgather(self->comm, &digest, all, 1, COVEY_UINT64, NULL));
    CHECK(all[0] == digest && all[1] == digest && all[2] == digest);
    if (self->rank <= 2)
        CHECK_EQUAL(kill(frozen[self->rank - 1], SIGCONT), 0);
}

TEST(survivors_get_the_same_answers_if_a_minority_freezes_meanwhile)
{
    JOB(5, freezes_meanwhile, .env = IMPATIENT);
}

static void brief_freeze(struct rank *self)
{
    pid_t frozen = pid_of(self, 0);
    job_meet(self);
    if (self->rank == 0)
        freeze_in(1000);
    if (self->rank == 1) {
        sleep_ms(200);
        thaw(frozen);
    }
    CHECK_EQUAL(counted(self), FIRST(self->size));
    check_members(self, self->comm, FIRST(self->size));
}

TEST(a_rank_that_freezes_briefly_is_counted)
{
    JOB(3, brief_freeze);
}

static void hurry(struct rank *self)
{
    self->config.timeout_ms = BRIEF_MS;
}

static void absent_rank(struct rank *self)
{
    uint64_t answer = 7;
    job_meet(self);
    if (self->rank != 1) {
        CHECK_STATUS(covey_comm_agree(self->comm, ~BIT(self->rank), &answer), COVEY_ERR_TIMEOUT,
                     NAMED(1), "alive");
        CHECK_EQUAL(answer, 7);
        CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_TIMEOUT, NAMED(1));
    }
    job_meet(self);
    CHECK_EQUAL(counted(self), FIRST(self->size));
}

TEST(an_absent_rank_is_named_and_the_call_may_be_made_again)
{
    JOB(3, absent_rank, .prepare = hurry);
}

/* The default deadline is far beyond the job's hard timeout. */
static void other_collective(struct rank *self)
{
    if (self->rank == *(const int *)self->argument)
        CHECK_STATUS(TRY(self->comm, DO_ALLREDUCE, .count = SMALL), COVEY_ERR_MISMATCH, "agree",
                     "allreduce");
    CHECK_EQUAL(counted(self), FIRST(self->size));
    await_failure(self->comm);
    CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_MISMATCH, "agree", "allreduce");
}

TEST(another_collective_in_its_place_is_a_mismatch_and_the_agreement_goes_on)
{
    for (int odd = 0; odd < 3; odd += 2)
        JOB(3, other_collective, &odd, .hard_timeout_s = SCALED(20, 60));
}

static void beside_a_shrink(struct rank *self)
{
    kill_ranks(self, BIT(3));
    CHECK_STATUS(TRY(self->comm, DO_BARRIER), COVEY_ERR_PEER_LOST);
    if (self->rank != 1)
        CHECK_EQUAL(agreed(self->comm, UINT64_MAX), 0);
    shrink_to(self, FIRST(3));
}

TEST(a_rank_that_is_in_shrink_counts_as_zero)
{
    JOB(4, beside_a_shrink, .killed = BIT(3));
}

static void revoked_meanwhile(struct rank *self)
{
    if (self->rank == 2)
        revoke_soon(self->comm);
    sleep_ms(self->rank == 2 ? 50 : 0);
    CHECK_EQUAL(counted(self), FIRST(self->size));
}

TEST(a_revoke_does_not_end_it)
{
    JOB(3, revoked_meanwhile);
}

static void bad_arguments(struct rank *self)
{
    uint64_t answer = 7;
    CHECK_STATUS(covey_comm_agree(NULL, 1, &answer), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_STATUS(covey_comm_agree(self->comm, 1, NULL), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_EQUAL(answer, 7);
    CHECK_EQUAL(counted(self), FIRST(self->size));
    check_members(self, self->comm, FIRST(self->size));
}

TEST(bad_arguments_are_refused_and_harm_nothing)
{
    JOB(2, bad_arguments);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_in_a_row_give_the_and_before_and_after_a_failure),
        cmocka_unit_test(pending_requests_are_not_disturbed),
        cmocka_unit_test(the_dead_are_not_counted_however_many_they_are),
        cmocka_unit_test(one_that_finds_a_death_succeeds_and_fails_the_communicator),
        cmocka_unit_test(survivors_get_the_same_answers_whoever_dies_meanwhile),
        cmocka_unit_test(a_majority_leaves_a_frozen_rank_behind_and_it_is_told),
        cmocka_unit_test(survivors_get_the_same_answers_if_a_minority_freezes_meanwhile),
        cmocka_unit_test(a_rank_that_freezes_briefly_is_counted),
        cmocka_unit_test(an_absent_rank_is_named_and_the_call_may_be_made_again),
        cmocka_unit_test(another_collective_in_its_place_is_a_mismatch_and_the_agreement_goes_on),
        cmocka_unit_test(a_rank_that_is_in_shrink_counts_as_zero),
        cmocka_unit_test(a_revoke_does_not_end_it),
        cmocka_unit_test(bad_arguments_are_refused_and_harm_nothing),
    };
    return JOB_MAIN(tests, argc, argv);
}
