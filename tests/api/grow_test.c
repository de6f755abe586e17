/* Growing. The job's first MEMBERS ranks make a communicator, and the others are its newcomers. */
#include "api/recovery.h"

enum { MEMBERS = 3 };
enum { DONE };

static bool is_member(const struct rank *self)
{
    return self->rank < MEMBERS;
}

/* Leaves a fresh id in `self`. */
static void found(struct rank *self)
{
    if (is_member(self))
        CHECK_OK(covey_comm_from_id(&self->id, self->rank, MEMBERS, NULL, &self->comm));
    job_renew_id(self);
}

/* A member's or a newcomer's call. Only rank 0 of the members is given the id. */
static covey_status try_grow(struct rank *self, int newcomers, const covey_config *config,
                             covey_comm **out)
{
    *out = UNCHANGED;
    const covey_id *id = covey_rank(self->comm) == 0 ? &self->id : NULL;
    covey_status status =
        self->comm ? covey_comm_grow(self->comm, id, newcomers, config, out)
                   : covey_comm_from_id(&self->id, self->rank, MEMBERS + newcomers, config, out);
    CHECK((status == COVEY_OK) == (*out != UNCHANGED));
    return status;
}

static void take_in_all(struct rank *self)
{
    covey_comm *grown;
    CHECK_OK(try_grow(self, self->size - MEMBERS, COVEY_CONFIG(.name = "grown"), &grown));
    if (is_member(self))
        check_members(self, self->comm, FIRST(MEMBERS));
    succeed(self, grown, FIRST(self->size));
}

/* The newcomers come first, or last. */
static void by_id(struct rank *self)
{
    found(self);
    sleep_ms(is_member(self) == self->size % 2 ? 100 : 0);
    take_in_all(self);
}

TEST(newcomers_come_after_the_members_and_the_parent_stays_usable)
{
    JOB(4, by_id, .bare = true);
    JOB(7, by_id, .bare = true);
    JOB(5, by_id, .bare = true, .threads = ALL_THREADS);
}

static void beside_a_new_one(struct rank *self)
{
    covey_comm *fresh;
    found(self);
    take_in_all(self);
    job_renew_id(self);
    CHECK_OK(
        covey_comm_from_id(&self->id, self->rank, self->size, COVEY_CONFIG(.name = "new"), &fresh));
    CHECK_OK(covey_comm_destroy(fresh));
}

TEST(a_grown_communicator_has_the_links_of_a_new_one)
{
    JOB(6, beside_a_new_one, .bare = true, .env = "COVEY_DEBUG=info");
    assert_same_links("grown", "new");
}

static void one_by_one(struct rank *self)
{
    if (self->rank == 0)
        CHECK_OK(covey_comm_from_id(&self->id, 0, 1, NULL, &self->comm));
    for (int size = 2; size <= self->size; size++) {
        covey_comm *grown;
        job_renew_id(self);
        if (self->rank >= size)
            continue;
        CHECK_OK(self->comm ? covey_comm_grow(self->comm, &self->id, 1, NULL, &grown)
                            : covey_comm_from_id(&self->id, self->rank, size, NULL, &grown));
        succeed(self, grown, FIRST(size));
    }
    kill_ranks(self, BIT(0));
    shrink_to(self, FIRST(self->size) & ~BIT(0));
}

TEST(one_rank_grows_to_many_which_outlive_it)
{
    JOB(5, one_by_one, .bare = true, .killed = BIT(0));
}

/* ---- By the environment ---- */

static void pick_address(char *env, size_t bytes)
{
    snprintf(env, bytes, "COVEY_SECRET=sesame WORLD_SIZE=%d COVEY_ADDR=%s:%d", MEMBERS,
             job_network_has_machines() ? NETWORK_IPV4 "1" : "127.0.0.1", job_free_port());
}

/* A replacement keeps the RANK of the process that it replaces. */
static void set_variables(struct rank *self)
{
    char rank[16];
    snprintf(rank, sizeof rank, "%d", self->rank % MEMBERS);
    setenv("RANK", rank, 1);
    setenv("COVEY_NEWCOMER", is_member(self) ? "0" : "1", 1);
}

/* Newcomers take the last ranks in any order. */
static void check_taken_in(struct rank *self, uint64_t members)
{
    int kept = __builtin_popcountll(members), rank = covey_rank(self->comm);
    CHECK_EQUAL(covey_size(self->comm), kept + self->size - MEMBERS);
    CHECK(is_member(self) ? rank == __builtin_popcountll(members & FIRST(self->rank))
                          : rank >= kept);
    CHECK_EQUAL(covey_is_newcomer(self->comm), !is_member(self));
    RUN(self->comm, DO_ALLTOALL, .count = 5000);
}

static void grow_by_env(struct rank *self)
{
    covey_comm *grown;
    CHECK_OK(covey_comm_grow(self->comm, NULL, self->size - MEMBERS, NULL, &grown));
    job_leave(self);
    self->comm = grown;
}

static void replaced(struct rank *self)
{
    uint64_t victim = *(const uint64_t *)self->argument;
    if (is_member(self))
        CHECK_OK(covey_comm_from_env(NULL, &self->comm));
    kill_ranks(self, victim);
    if (is_member(self)) {
        shrink_to(self, FIRST(MEMBERS) & ~victim);
        grow_by_env(self);
    } else {
        CHECK_OK(covey_comm_from_env(NULL, &self->comm));
    }
    check_taken_in(self, FIRST(MEMBERS) & ~victim);
}

/* On several machines, the address is that of the first one. */
TEST(waiting_newcomers_replace_a_dead_rank)
{
    char env[128];
    for (uint64_t victim = job_network_has_machines() ? BIT(1) : BIT(0); victim <= BIT(2);
         victim *= 2) {
        pick_address(env, sizeof env);
        JOB(victim == BIT(1) ? 6 : 4, replaced, &victim, .bare = true, .env = env,
            .prepare = set_variables, .killed = victim);
    }
}

/* Rank 3 waits throughout, and rank 4 comes only after the first attempt. */
static void too_few_wait(struct rank *self)
{
    covey_comm *grown = UNCHANGED;
    job_await(self, DONE, self->rank == 4 ? MEMBERS : 0);
    CHECK_OK(covey_comm_from_env(NULL, &self->comm));
    if (is_member(self)) {
        CHECK_STATUS(
            covey_comm_grow(self->comm, NULL, 2, COVEY_CONFIG(.timeout_ms = BRIEF_MS), &grown),
            COVEY_ERR_TIMEOUT);
        CHECK(grown == UNCHANGED);
        check_members(self, self->comm, FIRST(MEMBERS));
        job_post(self, DONE);
        grow_by_env(self);
    }
    check_taken_in(self, FIRST(MEMBERS));
}

TEST(if_too_few_wait_they_go_on_waiting_for_the_next_attempt)
{
    char env[128];
    pick_address(env, sizeof env);
    JOB(5, too_few_wait, .bare = true, .env = env, .prepare = set_variables);
}

static void *die_later(UNUSED void *argument)
{
    sleep_ms(BRIEF_MS);
    raise(SIGKILL);
    return NULL;
}

/* Two of three newcomers come. The default deadline is far beyond the job's hard timeout. */
static void dies_at_the_door(struct rank *self)
{
    covey_comm *grown;
    if (is_member(self))
        CHECK_OK(covey_comm_from_env(NULL, &self->comm));
    job_meet(self);
    if (self->rank == 4)
        start_thread(die_later, NULL);
    if (is_member(self)) {
        CHECK_STATUS(covey_comm_grow(self->comm, NULL, 3, NULL, &grown), COVEY_ERR_PEER_LOST);
        CHECK_OK(covey_comm_grow(self->comm, NULL, 1, NULL, &grown));
    } else {
        CHECK_OK(covey_comm_from_env(NULL, &grown));
    }
    succeed(self, grown, FIRST(4));
}

TEST(a_newcomers_death_ends_the_wait_for_the_others)
{
    char env[128];
    pick_address(env, sizeof env);
    JOB(5, dies_at_the_door, .bare = true, .env = env, .prepare = set_variables, .killed = BIT(4),
        .hard_timeout_s = SCALED(20, 60));
}

/* ---- Failures ---- */

static void never_comes(struct rank *self)
{
    covey_comm *grown;
    found(self);
    if (is_member(self)) {
        CHECK_STATUS(try_grow(self, 1, COVEY_CONFIG(.timeout_ms = BRIEF_MS), &grown),
                     COVEY_ERR_TIMEOUT);
        check_members(self, self->comm, FIRST(MEMBERS));
    }
    job_renew_id(self);
    take_in_all(self);
}

TEST(if_no_newcomer_comes_the_parent_stays_usable_and_may_try_again)
{
    JOB(4, never_comes, .bare = true);
}

static int victim_of(int round)
{
    return (int[]){3, 0, 2}[round % 3];
}

/* The survivors count their successes in the job's board. */
static void death_meanwhile(struct rank *self)
{
    int round = *(const int *)self->argument, victim = victim_of(round);
    covey_comm *grown;
    found(self);
    job_meet(self);
    if (self->rank == victim)
        die_in(1 + 1400 * round);
    covey_status status = try_grow(self, 1, COVEY_CONFIG(.timeout_ms = BRIEF_MS), &grown);
    while (self->rank == victim)
        pause();
    if (status == COVEY_OK)
        job_post(self, is_member(self) ? 1 : 2);
    job_post(self, DONE);
    job_await(self, DONE, 3);
    int members = MEMBERS - (victim < MEMBERS), successes = job_posts(self, 1);
    CHECK(successes == members || (successes == 0 && job_posts(self, 2) == 0));
    if (status == COVEY_OK)
        CHECK_OK(covey_comm_destroy(grown));
    if (is_member(self) && victim < MEMBERS)
        shrink_to(self, FIRST(MEMBERS) & ~BIT(victim));
    else if (is_member(self))
        check_members(self, self->comm, FIRST(MEMBERS));
}

TEST(all_members_succeed_or_none_whoever_dies_meanwhile)
{
    for (int round = 0; round < SCALED(6, 3); round++)
        JOB(4, death_meanwhile, &round, .bare = true, .killed = BIT(victim_of(round)));
}

/* No newcomer comes, and the default deadline is far beyond the job's hard timeout. */
static void lost_while_waiting(struct rank *self)
{
    int victim = *(const int *)self->argument;
    covey_comm *grown;
    found(self);
    job_meet(self);
    if (self->rank == victim)
        die_in(100000);
    CHECK_STATUS(try_grow(self, 1, NULL, &grown), COVEY_ERR_PEER_LOST, NAMED(victim));
    shrink_to(self, FIRST(MEMBERS) & ~BIT(victim));
}

TEST(a_members_death_ends_the_wait_for_newcomers)
{
    for (int victim = 0; victim < MEMBERS; victim += 2)
        JOB(MEMBERS, lost_while_waiting, &victim, .bare = true, .killed = BIT(victim),
            .hard_timeout_s = SCALED(20, 60));
}

static pid_t newcomer;

static void freeze_newcomer_and_die(UNUSED int number)
{
    kill(newcomer, SIGSTOP);
    raise(SIGKILL);
}

/* Rank 1's next line in the log is of the child's links, just before its vote. */
static void *die_at_next_line(void *self)
{
    int ends[2];
    while (!strstr(job_log(), "rank 1: grow #1 runs"))
        sleep_ms(1);
    signal(SIGPIPE, freeze_newcomer_and_die);
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    job_post(self, DONE);
    return NULL;
}

/* The newcomer sleeps through the death, so all it knows is what the members have left for it. */
static void lost_before_the_vote(struct rank *self)
{
    covey_comm *grown;
    newcomer = pid_of(self, MEMBERS);
    job_leave(self);
    job_renew_id(self);
    found(self);
    if (self->rank == 1)
        pthread_detach(start_thread(die_at_next_line, self));
    job_await(self, DONE, is_member(self) ? 0 : 1);
    CHECK_STATUS(try_grow(self, 1, NULL, &grown), COVEY_ERR_PEER_LOST, NAMED(1), "has died");
    if (is_member(self))
        shrink_to(self, BIT(0) | BIT(2));
    if (self->rank == 0)
        thaw(newcomer);
}

TEST(a_newcomer_learns_which_member_died_before_the_vote)
{
    JOB(4, lost_before_the_vote, .env = "COVEY_DEBUG=info", .killed = BIT(1),
        .hard_timeout_s = SCALED(20, 60));
}

static void frozen_while_waiting(struct rank *self)
{
    covey_comm *grown;
    found(self);
    pid_t frozen = pid_of(self, 0);
    job_meet(self);
    if (self->rank == 0) {
        freeze_in(100000);
        CHECK(try_grow(self, 1, NULL, &grown) != COVEY_OK);
        CHECK_STATUS(covey_comm_shrink(self->comm, NULL, 0, NULL, &grown), COVEY_ERR_NO_QUORUM);
        return;
    }
    CHECK_STATUS(try_grow(self, 1, NULL, &grown), COVEY_ERR_PEER_LOST, NAMED(0), "silent");
    shrink_to(self, BIT(1) | BIT(2));
    if (self->rank == 1)
        thaw(frozen);
}

TEST(a_members_freeze_ends_it_too)
{
    JOB(MEMBERS, frozen_while_waiting, .bare = true, .env = IMPATIENT,
        .hard_timeout_s = SCALED(20, 60));
}

static void revoked(struct rank *self)
{
    covey_comm *grown;
    found(self);
    pthread_t thread = self->rank == 1 ? start_thread(revoke_soon, self->comm) : 0;
    for (int attempt = 0; attempt < 2; attempt++)
        CHECK_STATUS(try_grow(self, 1, NULL, &grown), COVEY_ERR_REVOKED, NAMED(1));
    if (thread)
        pthread_join(thread, NULL);
    shrink_to(self, FIRST(MEMBERS));
}

TEST(a_revoke_ends_it_and_a_failed_parent_does_not_grow)
{
    JOB(MEMBERS, revoked, .bare = true, .hard_timeout_s = SCALED(20, 60));
}

struct sleeper {
    covey_comm *comm;
    pid_t early, late;
};

static void *revoke_and_thaw(void *argument)
{
    const struct sleeper *sleeper = argument;
    sleep_ms(900);
    CHECK_OK(covey_comm_revoke(sleeper->comm));
    thaw(sleeper->early);
    sleep_ms(300);
    thaw(sleeper->late);
    return NULL;
}

/* Rank 2 freezes while it waits for the newcomer. Rank 1 gives that up, votes so, and freezes. The
 * others hear of the revoke first, and their shrink meets that vote. */
static void leftover_vote(struct rank *self)
{
    covey_comm *grown;
    found(self);
    struct sleeper sleeper = {self->comm, .early = pid_of(self, 2)};
    sleeper.late = pid_of(self, 1);
    job_meet(self);
    pthread_t thread = self->rank == 0 ? start_thread(revoke_and_thaw, &sleeper) : 0;
    if (self->rank > 0)
        freeze_in(self->rank == 2 ? 100000 : 700000);
    CHECK(try_grow(self, 1, COVEY_CONFIG(.timeout_ms = 300), &grown) != COVEY_OK);
    await_failure(self->comm);
    CHECK_OK(covey_comm_shrink(self->comm, NULL, 0, NULL, &grown));
    if (thread)
        pthread_join(thread, NULL);
    succeed(self, grown, FIRST(MEMBERS));
}

TEST(a_vote_against_it_does_not_fail_the_shrink_that_follows)
{
    JOB(MEMBERS, leftover_vote, .bare = true, .hard_timeout_s = SCALED(20, 60));
}

static void differing_counts(struct rank *self)
{
    covey_comm *grown;
    found(self);
    CHECK_STATUS(try_grow(self, self->rank == 1 ? 2 : 1, NULL, &grown), COVEY_ERR_MISMATCH, "grow");
}

TEST(members_that_differ_in_their_counts_are_a_mismatch)
{
    JOB(MEMBERS, differing_counts, .bare = true, .hard_timeout_s = SCALED(20, 60));
}

static void differing_settings(struct rank *self)
{
    covey_comm *grown;
    found(self);
    int32_t reproducible = is_member(self) ? COVEY_OFF : 1;
    CHECK_STATUS(try_grow(self, 1, COVEY_CONFIG(.reproducible = reproducible), &grown),
                 COVEY_ERR_MISMATCH, "REPRODUCIBLE");
    job_renew_id(self);
    take_in_all(self);
}

TEST(a_newcomer_with_other_settings_is_turned_away_and_harms_nothing)
{
    JOB(4, differing_settings, .bare = true, .hard_timeout_s = SCALED(20, 60));
}

/* The newcomer claims a member's rank, or another size. */
static void misplaced(struct rank *self)
{
    const int *place = self->argument;
    covey_comm *grown;
    found(self);
    CHECK_STATUS(is_member(self) ? try_grow(self, 1, NULL, &grown)
                                 : covey_comm_from_id(&self->id, place[0], place[1], NULL, &grown),
                 COVEY_ERR_MISMATCH);
    job_renew_id(self);
    take_in_all(self);
}

TEST(a_newcomer_in_the_wrong_place_fails_the_call_and_not_the_parent)
{
    JOB(4, misplaced, (int[]){1, 4}, .bare = true, .hard_timeout_s = SCALED(20, 60));
    JOB(4, misplaced, (int[]){3, 5}, .bare = true, .hard_timeout_s = SCALED(20, 60));
}

static void absent_member(struct rank *self)
{
    covey_comm *grown;
    CHECK_OK(covey_comm_from_id(&self->id, self->rank, MEMBERS,
                                COVEY_CONFIG(.timeout_ms = BRIEF_MS), &self->comm));
    job_renew_id(self);
    if (self->rank != 1) {
        CHECK_STATUS(try_grow(self, 1, NULL, &grown), COVEY_ERR_TIMEOUT, NAMED(1), "alive");
        CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_TIMEOUT);
    }
    job_meet(self);
    shrink_to(self, FIRST(MEMBERS));
}

TEST(an_absent_member_is_named_and_fails_the_parent)
{
    JOB(MEMBERS, absent_member, .bare = true);
}

static void bad_arguments(struct rank *self)
{
    covey_comm *grown = UNCHANGED;
    found(self);
    CHECK_STATUS(covey_comm_grow(NULL, &self->id, 1, NULL, &grown), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_STATUS(covey_comm_grow(self->comm, &self->id, 1, NULL, NULL), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_STATUS(try_grow(self, -1, NULL, &grown), COVEY_ERR_ARGUMENT, "-1");
    CHECK_STATUS(try_grow(self, INT32_MAX, NULL, &grown), COVEY_ERR_ARGUMENT, "2147483647");
    check_members(self, self->comm, FIRST(MEMBERS));
}

/* Only rank 0 can know, but all are told. */
static void nowhere_to_meet(struct rank *self)
{
    covey_comm *grown = UNCHANGED;
    found(self);
    CHECK(covey_comm_grow(self->comm, self->argument, 1, NULL, &grown) != COVEY_OK);
    CHECK(grown == UNCHANGED);
    if (self->rank == 0)
        CHECK(strstr(covey_last_error(), self->argument ? "id" : "COVEY_ADDR"));
}

TEST(bad_arguments_are_refused)
{
    JOB(MEMBERS, bad_arguments, .bare = true);
    JOB(MEMBERS, nowhere_to_meet, .bare = true, .hard_timeout_s = SCALED(20, 60));
    JOB(MEMBERS, nowhere_to_meet, &(covey_id){{0}}, .bare = true, .hard_timeout_s = SCALED(20, 60));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(newcomers_come_after_the_members_and_the_parent_stays_usable),
        cmocka_unit_test(a_grown_communicator_has_the_links_of_a_new_one),
        cmocka_unit_test(one_rank_grows_to_many_which_outlive_it),
        cmocka_unit_test(waiting_newcomers_replace_a_dead_rank),
        cmocka_unit_test(if_too_few_wait_they_go_on_waiting_for_the_next_attempt),
        cmocka_unit_test(a_newcomers_death_ends_the_wait_for_the_others),
        cmocka_unit_test(if_no_newcomer_comes_the_parent_stays_usable_and_may_try_again),
        cmocka_unit_test(all_members_succeed_or_none_whoever_dies_meanwhile),
        cmocka_unit_test(a_members_death_ends_the_wait_for_newcomers),
        shm_test(a_newcomer_learns_which_member_died_before_the_vote),
        cmocka_unit_test(a_members_freeze_ends_it_too),
        cmocka_unit_test(a_revoke_ends_it_and_a_failed_parent_does_not_grow),
        shm_test(a_vote_against_it_does_not_fail_the_shrink_that_follows),
        cmocka_unit_test(members_that_differ_in_their_counts_are_a_mismatch),
        cmocka_unit_test(a_newcomer_with_other_settings_is_turned_away_and_harms_nothing),
        cmocka_unit_test(a_newcomer_in_the_wrong_place_fails_the_call_and_not_the_parent),
        cmocka_unit_test(an_absent_member_is_named_and_fails_the_parent),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return JOB_MAIN(tests, argc, argv);
}
