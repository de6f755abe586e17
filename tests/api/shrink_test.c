/* Shrinking: by plan, after deaths, and around ranks that are frozen or absent. */
#include <sys/wait.h>

#include "api/recovery.h"

enum { DONE, THAWED };

#define LIST(...) (const int[]){__VA_ARGS__}, (int)COUNT_OF(((const int[]){__VA_ARGS__}))

static covey_comm *shrunk(covey_comm *comm, const int *excluded, int count)
{
    covey_comm *successor = NULL;
    CHECK_OK(covey_comm_shrink(comm, excluded, count, NULL, &successor));
    return successor;
}

static covey_status try_shrink(covey_comm *comm, const int *excluded, int count, int64_t timeout_ms)
{
    covey_comm *successor = UNCHANGED;
    covey_status status = covey_comm_shrink(comm, excluded, count,
                                            COVEY_CONFIG(.timeout_ms = timeout_ms), &successor);
    CHECK((status == COVEY_OK) == (successor != UNCHANGED));
    return status;
}

/* ---- By plan ---- */

/* Ranks 0 and 3 are excluded, each by somebody else, and make no call for it. */
static void planned(struct rank *self)
{
    covey_comm *successor = NULL;
    if (self->rank == 1)
        successor = shrunk(self->comm, LIST(3, 3));
    else if (self->rank == 4)
        successor = shrunk(self->comm, LIST(0));
    else if (self->rank == 2 || self->rank == 5)
        successor = shrunk(self->comm, NULL, 0);
    check_members(self, self->comm, FIRST(6));
    if (successor)
        succeed(self, successor, FIRST(6) & ~BIT(0) & ~BIT(3));
}

TEST(lists_are_united_the_order_is_kept_and_the_parent_stays_usable)
{
    JOB(6, planned);
    JOB(6, planned, .threads = ALL_THREADS);
}

static void excluded_caller(struct rank *self)
{
    if (self->rank < 2) {
        succeed(self, shrunk(self->comm, LIST(2)), FIRST(2));
        return;
    }
    sleep_ms(*(const int *)self->argument);
    CHECK_STATUS(try_shrink(self->comm, NULL, 0, 0), COVEY_ERR_NO_QUORUM);
}

TEST(an_excluded_rank_that_calls_gets_no_successor)
{
    for (int delay_ms = 0; delay_ms <= 200; delay_ms += 200)
        JOB(3, excluded_caller, &delay_ms);
}

/* Rank 2 is excluded, and makes its part of the calls late. */
static void draining(struct rank *self)
{
    struct trial trials[3];
    sleep_ms(self->rank == 2 ? 200 : 0);
    for (int i = 0; i < 3; i++)
        BEGIN(&trials[i], self->comm, DO_ALLREDUCE, NONBLOCKING, .count = i ? SMALL : LARGE);
    covey_comm *successor = self->rank < 2 ? shrunk(self->comm, LIST(2)) : NULL;
    for (int i = 0; i < 3; i++) {
        CHECK_OK(successor ? covey_test(trials[i].request) : covey_wait(trials[i].request));
        trials[i].request = NULL;
        trial_conclude(&trials[i]);
    }
    if (successor)
        succeed(self, successor, FIRST(2));
}

TEST(collectives_in_flight_are_finished_first)
{
    JOB(3, draining);
}

/* Rank 2 never makes these calls. */
static void abandoning(struct rank *self)
{
    struct trial trials[2];
    if (self->rank < 2) {
        BEGIN(&trials[0], self->comm, DO_ALLREDUCE, NONBLOCKING, .count = LARGE);
        BEGIN(&trials[1], self->comm, DO_RECV, NONBLOCKING, .count = SMALL, .peer = 2);
    }
    job_meet(self);
    if (self->rank == 2) {
        job_await(self, DONE, 2);
        return;
    }
    if (self->rank == 1)
        CHECK_OK(covey_comm_revoke(self->comm));
    covey_comm *successor = shrunk(self->comm, LIST(2));
    for (int i = 0; i < 2; i++) {
        CHECK_STATUS(trial_finish(&trials[i]), COVEY_ERR_REVOKED);
        trial_check_bounds(&trials[i]);
        trial_close(&trials[i]);
    }
    succeed(self, successor, FIRST(2));
    job_post(self, DONE);
}

TEST(a_revoke_abandons_them)
{
    JOB(3, abandoning);
}

static void standing_receive(struct rank *self)
{
    struct trial message;
    if (self->rank == 0)
        BEGIN(&message, self->comm, DO_RECV, NONBLOCKING, .count = SMALL, .peer = 1);
    covey_comm *successor = shrunk(self->comm, NULL, 0);
    if (self->rank == 0)
        trial_conclude(&message);
    else
        RUN(self->comm, DO_SEND, .count = SMALL);
    succeed(self, successor, FIRST(2));
}

TEST(a_pending_message_does_not_hold_it_up)
{
    JOB(2, standing_receive);
}

static void configured(struct rank *self)
{
    covey_comm *named, *heir;
    CHECK_OK(covey_comm_shrink(self->comm, NULL, 0, COVEY_CONFIG(.name = "rest"), &named));
    heir = shrunk(named, NULL, 0);
    job_meet(self);
    CHECK_OK(covey_comm_revoke(heir));
    CHECK_STATUS(covey_comm_status(heir), COVEY_ERR_REVOKED, "comm \"rest\"");
    check_members(self, named, FIRST(2));
    CHECK_OK(covey_comm_destroy(named));
    CHECK_OK(covey_comm_destroy(heir));
}

TEST(a_successor_inherits_the_config_and_fails_alone)
{
    JOB(2, configured);
}

static void beside_a_new_one(struct rank *self)
{
    covey_comm *successor, *fresh;
    job_renew_id(self);
    kill_ranks(self, BIT(1));
    CHECK_OK(covey_comm_shrink(self->comm, NULL, 0, COVEY_CONFIG(.name = "shrunk"), &successor));
    CHECK_OK(covey_comm_from_id(&self->id, covey_rank(successor), 5, COVEY_CONFIG(.name = "new"),
                                &fresh));
    succeed(self, successor, FIRST(6) & ~BIT(1));
    CHECK_OK(covey_comm_destroy(fresh));
}

TEST(a_successor_has_the_links_of_a_new_communicator)
{
    JOB(6, beside_a_new_one, .killed = BIT(1), .env = "COVEY_DEBUG=info");
    assert_same_links("shrunk", "new");
}

/* ---- After deaths ---- */

static void after_deaths(struct rank *self)
{
    uint64_t victims = *(const uint64_t *)self->argument;
    kill_ranks(self, victims);
    if (self->rank % 2)
        CHECK_STATUS(TRY(self->comm, DO_ALLREDUCE, .count = SMALL), COVEY_ERR_PEER_LOST, "died");
    shrink_to(self, FIRST(self->size) & ~victims);
}

TEST(any_ranks_may_have_died_and_need_not_have_been_missed)
{
    const uint64_t victims[] = {BIT(0), BIT(5), FIRST(3), FIRST(6) & ~BIT(3), FIRST(6) & ~BIT(0)};
    for (size_t i = 0; i < COUNT_OF(victims); i++)
        JOB(6, after_deaths, &victims[i], .killed = victims[i]);
}

static void after_leaves(struct rank *self)
{
    job_meet(self);
    if (self->rank == 0)
        exit(EXIT_SUCCESS);
    if (self->rank != 2)
        shrink_to(self, BIT(1) | BIT(3));
}

TEST(ranks_that_exit_or_destroy_are_dropped_too)
{
    JOB(4, after_leaves);
}

static void one_after_another(struct rank *self)
{
    static const int order[] = {0, 5, 2, 1, 4};
    uint64_t members = FIRST(6);
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        job_post(self, (int)i);
        job_await(self, (int)i, __builtin_popcountll(members));
        if (self->rank == order[i])
            raise(SIGKILL);
        CHECK_STATUS(TRY(self->comm, DO_BARRIER), COVEY_ERR_PEER_LOST,
                     NAMED(__builtin_popcountll(members & FIRST(order[i]))));
        members &= ~BIT(order[i]);
        shrink_to(self, members);
    }
    shrink_to(self, members);
}

TEST(a_chain_of_shrinks_ends_with_one_rank)
{
    JOB(6, one_after_another, .killed = FIRST(6) & ~BIT(3));
}

/* The second victim may die before, during or after the shrink, so the survivors may need two. */
static void death_meanwhile(struct rank *self)
{
    int round = *(const int *)self->argument;
    kill_ranks(self, BIT(4));
    if (self->rank == round % 2 * 2)
        die_in(1 + 450 * round);
    while (covey_size(self->comm) > 3) {
        covey_comm *successor = shrunk(self->comm, NULL, 0);
        job_leave(self);
        self->comm = successor;
    }
    check_members(self, self->comm, FIRST(4) & ~BIT(round % 2 * 2));
}

TEST(more_may_die_meanwhile)
{
    for (int round = 0; round < SCALED(16, 6); round++)
        JOB(5, death_meanwhile, &round, .killed = BIT(4) | BIT(round % 2 * 2));
}

/* ---- Silence and absence ---- */

enum moment { BESIDE_THEM, AFTER_THEIR_DESTROY, AFTER_THEIR_EXIT };

/* It outlives the rank that starts it. */
static void thaw_after_exit(struct rank *self, pid_t frozen)
{
    if (fork() != 0)
        return;
    alarm(60);
    job_await(self, DONE, 2);
    sleep_ms(500);
    kill(frozen, SIGCONT);
    _exit(EXIT_SUCCESS);
}

static void be_left_behind(struct rank *self)
{
    uint64_t flags;
    raise(SIGSTOP);
    CHECK_STATUS(try_shrink(self->comm, NULL, 0, 0), COVEY_ERR_NO_QUORUM);
    CHECK_STATUS(covey_comm_agree(self->comm, 1, &flags), COVEY_ERR_NO_QUORUM);
    CHECK_STATUS(try_shrink(self->comm, NULL, 0, 0), COVEY_ERR_NO_QUORUM);
    job_post(self, THAWED);
}

static void frozen_minority(struct rank *self)
{
    enum moment moment = *(const enum moment *)self->argument;
    int victim = (int)moment;
    pid_t frozen = pid_of(self, victim);
    job_meet(self);
    if (self->rank == victim) {
        be_left_behind(self);
        return;
    }
    shrink_to(self, FIRST(3) & ~BIT(victim));
    if (moment != BESIDE_THEM)
        job_leave(self);
    job_post(self, DONE);
    if (moment == AFTER_THEIR_EXIT) {
        thaw_after_exit(self, frozen);
        return;
    }
    job_await(self, DONE, 2);
    if (self->rank == 2)
        thaw(frozen);
    job_await(self, THAWED, 1);
    if (self->comm)
        check_members(self, self->comm, FIRST(3) & ~BIT(victim));
}

TEST(a_frozen_minority_is_dropped_and_has_no_quorum_whenever_it_thaws)
{
    for (enum moment moment = BESIDE_THEM; moment <= AFTER_THEIR_EXIT; moment++)
        JOB(3, frozen_minority, &moment, .env = IMPATIENT);
}

static void no_say(struct rank *self)
{
    pid_t frozen = pid_of(self, 2);
    job_meet(self);
    if (self->rank == 2) {
        raise(SIGSTOP);
        CHECK_STATUS(try_shrink(self->comm, LIST(0), 0), COVEY_ERR_NO_QUORUM);
        job_post(self, THAWED);
        return;
    }
    agreed(self->comm, 1);
    job_post(self, DONE);
    job_await(self, DONE, 2);
    if (self->rank == 0)
        thaw(frozen);
    job_await(self, THAWED, 1);
    shrink_to(self, FIRST(2));
}

TEST(a_rank_that_was_left_behind_excludes_nobody)
{
    JOB(3, no_say, .env = IMPATIENT);
}

/* Rank 0 may freeze before its vote, before the successor is made or after. Whatever successors it
 * gets have all three ranks, so it never goes on by itself. */
static void freeze_meanwhile(struct rank *self)
{
    pid_t frozen = pid_of(self, 0);
    covey_status status = COVEY_OK;
    job_meet(self);
    if (self->rank == 0)
        freeze_in(*(const int *)self->argument);
    while (status == COVEY_OK && covey_size(self->comm) == 3) {
        covey_comm *successor;
        status = covey_comm_shrink(self->comm, NULL, 0, NULL, &successor);
        if (status != COVEY_OK)
            break;
        job_leave(self);
        self->comm = successor;
    }
    CHECK_STATUS(status, self->rank == 0 ? COVEY_ERR_NO_QUORUM : COVEY_OK);
    if (self->rank > 0)
        check_members(self, self->comm, BIT(1) | BIT(2));
    if (self->rank == 1)
        thaw(frozen);
}

TEST(a_rank_may_freeze_meanwhile)
{
    JOB(3, freeze_meanwhile, &(int){1500}, .env = IMPATIENT);
}

static void tie(struct rank *self)
{
    pid_t frozen[] = {pid_of(self, 0), pid_of(self, 3)};
    job_meet(self);
    if (self->rank % 3 == 0) {
        be_left_behind(self);
        return;
    }
    CHECK_STATUS(try_shrink(self->comm, NULL, 0, 0), COVEY_ERR_NO_QUORUM, "silent");
    job_post(self, DONE);
    job_await(self, DONE, 2);
    succeed(self, shrunk(self->comm, LIST(0, 3)), BIT(1) | BIT(2));
    CHECK_EQUAL(kill(frozen[self->rank - 1], SIGCONT), 0);
}

TEST(half_have_no_quorum_unless_they_exclude_the_silent)
{
    JOB(4, tie, .env = IMPATIENT);
}

static void dead_and_frozen(struct rank *self)
{
    pid_t frozen = pid_of(self, 2);
    kill_ranks(self, BIT(1));
    if (self->rank == 2) {
        be_left_behind(self);
        return;
    }
    shrink_to(self, BIT(0) | BIT(3));
    if (self->rank == 0)
        thaw(frozen);
}

TEST(the_dead_do_not_count_against_the_majority)
{
    JOB(4, dead_and_frozen, .env = IMPATIENT, .killed = BIT(1));
}

/* Over TCP no survivor was connected to rank 3, so none can tell that it never voted. */
static void many_dead_and_frozen(struct rank *self)
{
    pid_t frozen[] = {pid_of(self, 5), pid_of(self, 6)};
    covey_comm *successor;
    kill_ranks(self, BIT(1) | BIT(2) | BIT(3));
    if (self->rank == 5 || self->rank == 6) {
        be_left_behind(self);
        return;
    }
    covey_status status = covey_comm_shrink(self->comm, NULL, 0, NULL, &successor);
    if (status == COVEY_ERR_NO_QUORUM && job_network_has_tcp())
        status = covey_comm_shrink(self->comm, LIST(1, 2, 3), NULL, &successor);
    CHECK_OK(status);
    succeed(self, successor, BIT(0) | BIT(4) | BIT(7));
    if (self->rank < 7)
        thaw(frozen[self->rank / 4]);
}

TEST(the_dead_that_may_have_voted_count_until_they_are_excluded)
{
    JOB(8, many_dead_and_frozen, .env = IMPATIENT, .killed = BIT(1) | BIT(2) | BIT(3));
}

/* Rank 3 is excluded by the shrink that times out, and only by that one. */
static void absentee(struct rank *self)
{
    job_meet(self);
    if (self->rank % 2) {
        job_await(self, DONE, 4);
        return;
    }
    CHECK_STATUS(try_shrink(self->comm, LIST(3), BRIEF_MS), COVEY_ERR_TIMEOUT, NAMED(1), "alive");
    CHECK_OK(covey_comm_status(self->comm));
    job_post(self, DONE);
    job_await(self, DONE, 2);
    succeed(self, shrunk(self->comm, LIST(1)), BIT(0) | BIT(2));
    job_post(self, DONE);
}

TEST(an_absent_rank_is_named_and_may_then_be_excluded)
{
    JOB(4, absentee);
}

/* ---- Ways to call it ---- */

static void shrunk_twice(struct rank *self)
{
    uint64_t flags;
    covey_comm *successor = shrunk(self->comm, NULL, 0), *other = UNCHANGED;
    CHECK_STATUS(try_shrink(self->comm, NULL, 0, 0), COVEY_ERR_ARGUMENT, "successor");
    CHECK_STATUS(covey_comm_agree(self->comm, 1, &flags), COVEY_ERR_ARGUMENT, "successor");
    CHECK_STATUS(covey_comm_grow(self->comm, &self->id, 1, NULL, &other), COVEY_ERR_ARGUMENT,
                 "successor");
    CHECK(other == UNCHANGED);
    check_members(self, self->comm, FIRST(2));
    succeed(self, successor, FIRST(2));
}

TEST(a_communicator_has_one_successor)
{
    JOB(2, shrunk_twice);
}

static void one_thread_for_all(struct rank *self)
{
    covey_comm *comms[3], *successors[2];
    int32_t values[2] = {5, 7};
    CHECK_OK(covey_group_begin());
    for (int rank = 0; rank < 3; rank++)
        CHECK_OK(covey_comm_from_id(&self->id, rank, 3, NULL, &comms[rank]));
    CHECK_OK(covey_group_end());
    CHECK_OK(covey_group_begin());
    for (int rank = 1; rank < 3; rank++) /* the list need not outlast the call */
        CHECK_OK(covey_comm_shrink(comms[rank], LIST(0), NULL, &successors[rank - 1]));
    CHECK_OK(covey_group_end());
    CHECK_OK(covey_group_begin());
    for (int rank = 0; rank < 2; rank++)
        CHECK_OK(covey_allreduce(successors[rank], &values[rank], &values[rank], 1, COVEY_INT32,
                                 COVEY_SUM, NULL));
    CHECK_OK(covey_group_end());
    for (int rank = 0; rank < 2; rank++) {
        CHECK_EQUAL(values[rank], 12);
        CHECK_EQUAL(covey_rank(successors[rank]), rank);
        CHECK_OK(covey_comm_destroy(successors[rank]));
    }
    for (int rank = 0; rank < 3; rank++)
        CHECK_OK(covey_comm_destroy(comms[rank]));
}

TEST(one_thread_shrinks_several_ranks_in_a_group)
{
    JOB(1, one_thread_for_all, .bare = true);
}

static void *shrink_in_vain(void *comm)
{
    CHECK_STATUS(try_shrink(comm, NULL, 0, 0), COVEY_ERR_STALE, "destroyed");
    return NULL;
}

/* The warning of a long wait is the proof that the other thread is inside its call. */
static void destroyed_meanwhile(struct rank *self)
{
    covey_comm *child;
    CHECK_OK(covey_comm_split(self->comm, 0, 0, COVEY_CONFIG(.name = "doomed"), &child));
    if (self->rank == 0) {
        pthread_t thread = start_thread(shrink_in_vain, child);
        while (!strstr(job_log(), "shrink"))
            sleep_ms(5);
        CHECK_OK(covey_comm_destroy(child));
        pthread_join(thread, NULL);
    }
    job_meet(self);
    if (self->rank == 0)
        return;
    succeed(self, shrunk(child, NULL, 0), BIT(1) | BIT(2));
    CHECK_OK(covey_comm_destroy(child));
}

TEST(a_destroy_from_another_thread_ends_it)
{
    JOB(3, destroyed_meanwhile, .env = "COVEY_WARN_AFTER=50ms", .hard_timeout_s = SCALED(20, 60));
}

static void check_stale(covey_comm *comm, const covey_id *id)
{
    covey_comm *other = UNCHANGED;
    uint64_t flags;
    CHECK_STATUS(try_shrink(comm, NULL, 0, 0), COVEY_ERR_STALE, "fork");
    CHECK_STATUS(covey_comm_agree(comm, 1, &flags), COVEY_ERR_STALE, "fork");
    CHECK_STATUS(covey_comm_grow(comm, id, 1, NULL, &other), COVEY_ERR_STALE, "fork");
    CHECK_STATUS(covey_comm_revoke(comm), COVEY_ERR_STALE, "fork");
    CHECK_OK(covey_comm_abort(comm));
}

static void forked(struct rank *self)
{
    for (int round = 0; round < 2; round++) {
        int status;
        pid_t child = fork();
        if (child == 0) {
            alarm(30);
            check_stale(self->comm, &self->id);
            _exit(EXIT_SUCCESS);
        }
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        check_members(self, self->comm, FIRST(2));
        shrink_to(self, FIRST(2));
    }
}

TEST(a_forked_child_can_do_nothing_to_its_parents_communicator)
{
    JOB(2, forked);
}

/* Only rank 0 makes these, which is harmless since a shrink takes no sequence number. */
static void refuse_bad_arguments(covey_comm *comm)
{
    CHECK_STATUS(try_shrink(NULL, NULL, 0, 0), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_STATUS(covey_comm_shrink(comm, NULL, 0, NULL, NULL), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_STATUS(try_shrink(comm, NULL, 1, 0), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_STATUS(try_shrink(comm, (int[]){1}, -1, 0), COVEY_ERR_ARGUMENT, "-1");
    CHECK_STATUS(try_shrink(comm, LIST(1, 0), 0), COVEY_ERR_ARGUMENT, "0");
    CHECK_STATUS(try_shrink(comm, LIST(1, 3), 0), COVEY_ERR_ARGUMENT, "3");
    CHECK_STATUS(try_shrink(comm, LIST(-4), 0), COVEY_ERR_ARGUMENT, "-4");
    CHECK_STATUS(try_shrink(comm, LIST(1), -9), COVEY_ERR_ARGUMENT, "timeout");
}

static void bad_arguments(struct rank *self)
{
    if (self->rank == 0)
        refuse_bad_arguments(self->comm);
    check_members(self, self->comm, FIRST(3));
    job_meet(self);
    if (self->rank < 2)
        succeed(self, shrunk(self->comm, LIST(2, 2, 2, 2, 2)), FIRST(2));
}

TEST(bad_arguments_are_refused_and_exclude_nobody)
{
    JOB(3, bad_arguments);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_are_united_the_order_is_kept_and_the_parent_stays_usable),
        cmocka_unit_test(an_excluded_rank_that_calls_gets_no_successor),
        cmocka_unit_test(collectives_in_flight_are_finished_first),
        cmocka_unit_test(a_revoke_abandons_them),
        cmocka_unit_test(a_pending_message_does_not_hold_it_up),
        cmocka_unit_test(a_successor_inherits_the_config_and_fails_alone),
        cmocka_unit_test(a_successor_has_the_links_of_a_new_communicator),
        cmocka_unit_test(any_ranks_may_have_died_and_need_not_have_been_missed),
        cmocka_unit_test(ranks_that_exit_or_destroy_are_dropped_too),
        cmocka_unit_test(a_chain_of_shrinks_ends_with_one_rank),
        cmocka_unit_test(more_may_die_meanwhile),
        cmocka_unit_test(a_frozen_minority_is_dropped_and_has_no_quorum_whenever_it_thaws),
        cmocka_unit_test(a_rank_that_was_left_behind_excludes_nobody),
        cmocka_unit_test(a_rank_may_freeze_meanwhile),
        cmocka_unit_test(half_have_no_quorum_unless_they_exclude_the_silent),
        cmocka_unit_test(the_dead_do_not_count_against_the_majority),
        cmocka_unit_test(the_dead_that_may_have_voted_count_until_they_are_excluded),
        cmocka_unit_test(an_absent_rank_is_named_and_may_then_be_excluded),
        cmocka_unit_test(a_communicator_has_one_successor),
        cmocka_unit_test(one_thread_shrinks_several_ranks_in_a_group),
        cmocka_unit_test(a_destroy_from_another_thread_ends_it),
        cmocka_unit_test(a_forked_child_can_do_nothing_to_its_parents_communicator),
        cmocka_unit_test(bad_arguments_are_refused_and_exclude_nobody),
    };
    return JOB_MAIN(tests, argc, argv);
}
