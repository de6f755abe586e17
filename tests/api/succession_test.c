/* What agree, shrink and grow have in common, and how they combine with other calls. */
#include "api/recovery.h"
#include "chaos/leftovers.h"

enum call { ALLREDUCE, AGREE, SHRINK, GROW, CALLS };

static const char *const names[CALLS] = {"allreduce", "agree", "shrink", "grow"};

/* A grow gets no newcomers. */
static covey_status try_call(struct rank *self, covey_comm *comm, enum call call,
                             const covey_config *config)
{
    covey_comm *made = UNCHANGED;
    uint64_t flags = 7;
    float value = 1;
    covey_status status =
        call == AGREE    ? covey_comm_agree(comm, 1, &flags)
        : call == SHRINK ? covey_comm_shrink(comm, NULL, 0, config, &made)
        : call == GROW   ? covey_comm_grow(comm, &self->id, 0, config, &made)
                         : covey_allreduce(comm, &value, &value, 1, COVEY_FLOAT32, COVEY_SUM, NULL);
    CHECK(status == COVEY_OK || (made == UNCHANGED && flags == 7));
    if (made != UNCHANGED) {
        check_members(self, made, FIRST(self->size));
        CHECK_OK(covey_comm_destroy(made));
    }
    return status;
}

/* ---- Generations ---- */

static void generations(struct rank *self)
{
    covey_comm *comm, *next;
    struct holdings before = holdings_count();
    CHECK_OK(covey_comm_from_id(&self->id, self->rank, 3, NULL, &self->comm));
    for (int round = 0; round < SCALED(12, 4); round++) {
        job_renew_id(self);
        CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &comm));
        if (round % 2)
            CHECK_OK(covey_comm_revoke(comm));
        if (self->rank < 2) {
            CHECK_OK(covey_comm_shrink(comm, (int[]){2}, 1, NULL, &next));
            CHECK_OK(covey_comm_destroy(comm));
            CHECK_OK(covey_comm_grow(comm = next, &self->id, 1, NULL, &next));
        } else {
            CHECK_OK(covey_comm_from_id(&self->id, 2, 3, NULL, &next));
        }
        CHECK_OK(covey_comm_destroy(comm));
        CHECK_OK(covey_comm_split(next, 0, 0, NULL, &comm));
        CHECK_OK(covey_comm_destroy(next));
        check_members(self, comm, FIRST(3));
        CHECK_OK(covey_comm_destroy(comm));
        check_members(self, self->comm, FIRST(3));
    }
    job_leave(self);
    holdings_check(&before);
}

TEST(an_excluded_rank_may_come_back_and_generations_leave_nothing_behind)
{
    JOB(3, generations, .bare = true);
}

static void grown_twice(struct rank *self)
{
    for (int round = 0; round < 2; round++) {
        job_renew_id(self);
        CHECK_OK(try_call(self, self->comm, GROW, NULL));
    }
    CHECK_OK(try_call(self, self->comm, SHRINK, COVEY_CONFIG(.timeout_ms = COVEY_NEVER)));
}

TEST(a_communicator_may_grow_by_none_and_again_and_then_shrink)
{
    JOB(1, grown_twice);
    JOB(3, grown_twice, .env = "COVEY_TIMEOUT=never");
}

/* ---- One rank's config is wrong ---- */

static void odd_config(struct rank *self)
{
    enum call call = *(const enum call *)self->argument;
    bool odd = self->rank == 1;
    job_renew_id(self);
    CHECK_STATUS(
        try_call(self, self->comm, call, COVEY_CONFIG(.reproducible = odd ? 1 : COVEY_OFF)),
        COVEY_ERR_MISMATCH, odd ? "REPRODUCIBLE" : "");
    job_renew_id(self);
    covey_status status =
        try_call(self, self->comm, call, COVEY_CONFIG(.device = odd ? COVEY_CUDA(63) : 0));
    CHECK(status == COVEY_ERR_UNSUPPORTED || status == COVEY_ERR_ARGUMENT);
    CHECK_STATUS(status, status, "rank 1");
    check_members(self, self->comm, FIRST(self->size));
    job_renew_id(self);
    CHECK_OK(try_call(self, self->comm, call, NULL));
}

TEST(a_config_that_cannot_work_fails_the_call_on_all_and_not_the_parent)
{
    for (enum call call = SHRINK; call <= GROW; call++)
        JOB(3, odd_config, &call, .hard_timeout_s = SCALED(20, 60));
}

/* ---- Different calls ---- */

/* Rank 1 makes the first. */
static void differing(struct rank *self)
{
    const enum call *calls = self->argument;
    enum call mine = calls[self->rank != 1];
    job_renew_id(self);
    covey_status status = try_call(self, self->comm, mine, NULL);
    if (mine != AGREE || status != COVEY_OK)
        CHECK_STATUS(status, COVEY_ERR_MISMATCH, names[calls[0]], names[calls[1]]);
    if (mine != AGREE && calls[0] != SHRINK && (calls[0] == AGREE || calls[1] == AGREE))
        agreed(self->comm, 0);
    await_failure(self->comm);
    CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_MISMATCH, names[calls[0]],
                 names[calls[1]]);
    shrink_to(self, FIRST(self->size));
}

TEST(different_calls_are_a_mismatch_after_which_all_may_shrink)
{
    static const enum call pairs[][2] = {
        {SHRINK, AGREE}, {GROW, AGREE}, {AGREE, GROW}, {GROW, ALLREDUCE}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        JOB(3, differing, pairs[i], .hard_timeout_s = SCALED(20, 60));
}

/* Rank 1's first call waits for nobody, so it is a call ahead of those who agree. */
static void one_call_ahead(struct rank *self)
{
    if (self->rank == 1) {
        if (self->argument)
            RUN(self->comm, DO_BROADCAST, .count = 0);
        else
            CHECK_STATUS(covey_comm_agree(self->comm, 1, NULL), COVEY_ERR_ARGUMENT);
        CHECK_STATUS(try_call(self, self->comm, ALLREDUCE, NULL), COVEY_ERR_MISMATCH, "agree #1",
                     self->argument ? "broadcast #1" : "refused");
    }
    CHECK_EQUAL(agreed(self->comm, self->rank != 1), 0);
    shrink_to(self, FIRST(self->size));
}

TEST(a_rank_that_went_past_an_agreement_finds_the_mismatch_in_its_next_wait)
{
    JOB(3, one_call_ahead, .hard_timeout_s = SCALED(20, 60));
    JOB(3, one_call_ahead, "empty", .hard_timeout_s = SCALED(20, 60));
}

static void agrees_a_call_later(struct rank *self)
{
    if (self->rank == 1)
        RUN(self->comm, DO_BROADCAST, .count = 0);
    CHECK_STATUS(try_call(self, self->comm, AGREE, NULL), COVEY_ERR_MISMATCH, NAMED(1),
                 "another number of collectives");
    CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_MISMATCH);
    CHECK_OK(try_call(self, self->comm, AGREE, NULL));
}

TEST(agreements_at_different_places_in_the_sequence_are_a_mismatch)
{
    JOB(3, agrees_a_call_later);
}

/* ---- Threads ---- */

struct errand {
    struct rank *self;
    covey_comm *comm;
    enum call call;
    covey_status status;
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    covey_comm *grown = UNCHANGED;
    errand->status = errand->call == GROW
                         ? covey_comm_grow(errand->comm, &errand->self->id, 1,
                                           COVEY_CONFIG(.name = "grown"), &grown)
                         : try_call(errand->self, errand->comm, errand->call, NULL);
    CHECK(grown == UNCHANGED);
    return NULL;
}

static void warn_early(struct rank *self)
{
    if (self->rank == 0)
        setenv("COVEY_WARN_AFTER", "100ms", 1);
}

/* The warning of a long wait is the proof that the other thread is inside its call. In a grow all
 * ranks wait, for a newcomer; in the other calls rank 0 alone does. */
static void aborted_meanwhile(struct rank *self)
{
    struct errand errand = {self, .call = *(const enum call *)self->argument};
    covey_comm *successor;
    CHECK_OK(covey_comm_split(self->comm, 0, 0, COVEY_CONFIG(.name = "doomed"), &errand.comm));
    job_renew_id(self);
    if (self->rank == 0) {
        pthread_t thread = start_thread(run_errand, &errand);
        while (!strstr(job_log(), errand.call == GROW ? "grown" : names[errand.call]))
            sleep_ms(5);
        if (errand.call != ALLREDUCE)
            CHECK_STATUS(try_call(self, errand.comm, SHRINK, NULL), COVEY_ERR_ARGUMENT, "already");
        CHECK_OK(covey_comm_abort(errand.comm));
        pthread_join(thread, NULL);
        if (errand.status != COVEY_ERR_REVOKED)
            CHECK_EQUAL(errand.status, COVEY_ERR_STALE);
    } else if (errand.call == GROW) {
        run_errand(&errand);
        CHECK_STATUS(errand.status, COVEY_ERR_REVOKED, NAMED(0));
    }
    job_meet(self);
    if (self->rank == 0)
        return;
    CHECK_OK(covey_comm_shrink(errand.comm, NULL, 0, NULL, &successor));
    CHECK_OK(covey_comm_destroy(errand.comm));
    succeed(self, successor, BIT(1) | BIT(2));
}

TEST(an_abort_from_another_thread_ends_each_call)
{
    for (enum call call = ALLREDUCE; call < CALLS; call++)
        JOB(3, aborted_meanwhile, &call, .prepare = warn_early, .hard_timeout_s = SCALED(20, 60));
}

/* The group puts the destroy between the call's start and its vote. */
static void destroyed_before_the_vote(struct rank *self)
{
    for (enum call call = AGREE; call <= SHRINK; call++) {
        covey_comm *comm, *made = UNCHANGED;
        uint64_t flags = 7;
        CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &comm));
        CHECK_OK(covey_group_begin());
        CHECK_OK(call == AGREE ? covey_comm_agree(comm, 1, &flags)
                               : covey_comm_shrink(comm, NULL, 0, NULL, &made));
        CHECK_OK(covey_comm_destroy(comm));
        job_meet(self);
        CHECK_STATUS(covey_group_end(), COVEY_ERR_STALE, names[call], "destroyed");
        CHECK(made == UNCHANGED && flags == 7);
    }
}

TEST(a_rank_that_has_left_does_not_vote)
{
    JOB(1, destroyed_before_the_vote);
    JOB(3, destroyed_before_the_vote);
}

static void one_thread_for_all(struct rank *self)
{
    covey_comm *comms[2], *grown[3];
    uint64_t flags[2];
    int32_t values[] = {5, 7};
    CHECK_OK(covey_group_begin());
    for (int rank = 0; rank < 2; rank++)
        CHECK_OK(covey_comm_from_id(&self->id, rank, 2, NULL, &comms[rank]));
    CHECK_OK(covey_group_end());
    job_renew_id(self);
    CHECK_OK(covey_group_begin());
    for (int rank = 0; rank < 2; rank++) {
        CHECK_OK(covey_allreduce(comms[rank], &values[rank], &values[rank], 1, COVEY_INT32,
                                 COVEY_SUM, NULL));
        CHECK_OK(covey_comm_agree(comms[rank], 3U << rank, &flags[rank]));
    }
    CHECK_OK(covey_group_end());
    CHECK(flags[0] == 2 && flags[1] == 2 && values[0] == 12 && values[1] == 12);
    CHECK_OK(covey_group_begin());
    CHECK_OK(covey_comm_from_id(&self->id, 2, 3, NULL, &grown[2]));
    for (int rank = 0; rank < 2; rank++)
        CHECK_OK(covey_comm_grow(comms[rank], &self->id, 1, NULL, &grown[rank]));
    CHECK_OK(covey_group_end());
    CHECK_OK(covey_group_begin());
    for (int rank = 0; rank < 3; rank++)
        CHECK_OK(covey_barrier(grown[rank], NULL));
    CHECK_OK(covey_group_end());
    for (int rank = 0; rank < 3; rank++) {
        CHECK_EQUAL(covey_rank(grown[rank]), rank);
        CHECK_OK(covey_comm_destroy(grown[rank]));
        CHECK_OK(covey_comm_destroy(rank < 2 ? comms[rank] : NULL));
    }
}

TEST(one_thread_agrees_and_grows_for_several_ranks_in_a_group)
{
    JOB(1, one_thread_for_all, .bare = true, .hard_timeout_s = SCALED(20, 60));
}

static void revoke_at_notice(void *comm, UNUSED covey_status status)
{
    CHECK_OK(covey_comm_revoke(comm));
}

static void revoked_by_a_notice(struct rank *self)
{
    struct trial message;
    if (self->rank == 0) {
        BEGIN(&message, self->comm, DO_RECV, NONBLOCKING, .count = SMALL, .peer = 1);
        CHECK_OK(covey_request_notify(message.request, revoke_at_notice, self->comm));
    }
    job_meet(self);
    if (self->rank == 1)
        TRY(self->comm, DO_SEND, .count = SMALL);
    CHECK_STATUS(TRY(self->comm, DO_RECV_ANY, .count = SMALL, .tag = 1), COVEY_ERR_REVOKED,
                 NAMED(0));
    if (self->rank == 0)
        trial_conclude(&message);
    shrink_to(self, FIRST(self->size));
}

TEST(a_notice_may_revoke)
{
    JOB(2, revoked_by_a_notice);
}

/* ---- Trying again ---- */

static void hurry(struct rank *self)
{
    self->config.timeout_ms = 3 * BRIEF_MS;
}

/* The silence is left at its default, so the wait is a third of the deadline. */
static void thawed_in_time(struct rank *self)
{
    enum call call = *(const enum call *)self->argument;
    pid_t frozen = pid_of(self, 0);
    job_meet(self);
    if (self->rank == 0) {
        raise(SIGSTOP);
    } else {
        CHECK_STATUS(try_call(self, self->comm, call, NULL), COVEY_ERR_NO_QUORUM, NAMED(0),
                     "silent");
        CHECK_EQUAL(covey_comm_status(self->comm), call == AGREE ? COVEY_ERR_PEER_LOST : COVEY_OK);
        thaw(frozen);
    }
    covey_status status; /* rank 0 stays silent until its first word has come */
    while ((status = try_call(self, self->comm, call, NULL)) == COVEY_ERR_NO_QUORUM && self->rank)
        sleep_ms(1);
    CHECK_OK(status);
}

TEST(half_that_had_no_quorum_go_on_with_the_rank_that_thaws)
{
    for (enum call call = AGREE; call <= SHRINK; call++)
        JOB(2, thawed_in_time, &call, .prepare = hurry);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_excluded_rank_may_come_back_and_generations_leave_nothing_behind),
        cmocka_unit_test(a_communicator_may_grow_by_none_and_again_and_then_shrink),
        cmocka_unit_test(a_config_that_cannot_work_fails_the_call_on_all_and_not_the_parent),
        cmocka_unit_test(different_calls_are_a_mismatch_after_which_all_may_shrink),
        cmocka_unit_test(a_rank_that_went_past_an_agreement_finds_the_mismatch_in_its_next_wait),
        cmocka_unit_test(agreements_at_different_places_in_the_sequence_are_a_mismatch),
        cmocka_unit_test(an_abort_from_another_thread_ends_each_call),
        cmocka_unit_test(a_rank_that_has_left_does_not_vote),
        cmocka_unit_test(one_thread_agrees_and_grows_for_several_ranks_in_a_group),
        cmocka_unit_test(a_notice_may_revoke),
        cmocka_unit_test(half_that_had_no_quorum_go_on_with_the_rank_that_thaws),
    };
    return JOB_MAIN(tests, argc, argv);
}
