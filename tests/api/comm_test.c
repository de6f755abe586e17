/* Making communicators: from the environment, an address or an id, and by splitting. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/trial.h"

#define UNCHANGED ((covey_comm *)&address)

static char address[32];

static void pick_free_port(void)
{
    snprintf(address, sizeof address, "127.0.0.1:%d", job_free_port());
}

static void check_works(covey_comm *comm, int rank, int size)
{
    CHECK_EQUAL(covey_rank(comm), rank);
    CHECK_EQUAL(covey_size(comm), size);
    RUN(comm, DO_ALLGATHER, .count = 3);
}

static void from_env(struct rank *self)
{
    CHECK_OK(covey_comm_from_env(NULL, &self->comm));
    check_works(self->comm, self->rank, self->size);
}

TEST(an_empty_environment_gives_one_rank)
{
    JOB(1, from_env, .bare = true);
    JOB(1, from_env, .bare = true, .env = "RANK=0 WORLD_SIZE=1");
}

static void from_env_twice(struct rank *self)
{
    char rank[16];
    snprintf(rank, sizeof rank, " %d ", self->rank);
    setenv("RANK", rank, 1);
    setenv("COVEY_ADDR", address, 1);
    from_env(self);
    covey_comm *first = self->comm;
    from_env(self);
    check_works(first, self->rank, self->size);
    CHECK_OK(covey_comm_destroy(first));
}

TEST(the_environment_serves_more_than_once)
{
    pick_free_port();
    JOB(3, from_env_twice, .bare = true, .env = "WORLD_SIZE=3 COVEY_SECRET=sesame");
}

static void refused_env(struct rank *self)
{
    covey_comm *comm = UNCHANGED;
    CHECK_STATUS(covey_comm_from_env(NULL, &comm), COVEY_ERR_ARGUMENT, self->argument);
    CHECK(comm == UNCHANGED);
}

TEST(a_partial_or_bad_environment_names_the_variable)
{
    static const char *const cases[][2] = {
        {"RANK=0", "WORLD_SIZE"},
        {"WORLD_SIZE=2", "RANK"},
        {"COVEY_ADDR=%s COVEY_SECRET=s", "RANK"},
        {"RANK=0 WORLD_SIZE=2 COVEY_SECRET=s", "COVEY_ADDR"},
        {"RANK=0 WORLD_SIZE=2 COVEY_ADDR=%s", "COVEY_SECRET"},
        {"RANK=2 WORLD_SIZE=2 COVEY_ADDR=%s COVEY_SECRET=s", "RANK"},
        {"RANK=-1 WORLD_SIZE=2 COVEY_ADDR=%s COVEY_SECRET=s", "RANK"},
        {"RANK=one WORLD_SIZE=2 COVEY_ADDR=%s COVEY_SECRET=s", "RANK"},
        {"RANK=0 WORLD_SIZE=0 COVEY_ADDR=%s COVEY_SECRET=s", "WORLD_SIZE"},
        {"RANK=0 WORLD_SIZE=131073 COVEY_ADDR=%s COVEY_SECRET=s", "WORLD_SIZE"},
        {"RANK=0 WORLD_SIZE=2 COVEY_ADDR=localhost COVEY_SECRET=s", "COVEY_ADDR"},
        {"COVEY_TIMEOUT=soon", "COVEY_TIMEOUT"},
        {"COVEY_ALGO=fastest", "COVEY_ALGO"},
        {"COVEY_SLICE=-1", "COVEY_SLICE"},
    };
    pick_free_port();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char env[128];
        snprintf(env, sizeof env, cases[i][0], address);
        JOB(1, refused_env, cases[i][1], .bare = true, .env = env);
    }
}

TEST(a_misspelt_variable_gets_a_warning)
{
    JOB(1, from_env, .bare = true, .env = "COVEY_TIMOUT=5s");
    job_assert_logged("COVEY_TIMOUT", "COVEY_TIMEOUT");
}

/* Rank 0 comes last, and then first. */
static void from_address(struct rank *self)
{
    for (int round = 0; round < 2; round++) {
        sleep_ms((self->rank == 0) == (round == 0) ? 30 : 0);
        CHECK_OK(
            covey_comm_from_address(address, "sesame", self->rank, self->size, NULL, &self->comm));
        check_works(self->comm, self->rank, self->size);
        job_leave(self);
    }
}

TEST(ranks_meet_at_an_address_in_any_order)
{
    pick_free_port();
    JOB(4, from_address, .bare = true, .threads = 2);
}

static void wrong_secret(struct rank *self)
{
    if (self->rank == 2)
        CHECK_STATUS(covey_comm_from_address(address, "guess", 1, 2, NULL, &self->comm),
                     COVEY_ERR_MISMATCH, "secret");
    job_await(self, 0, self->rank == 1);
    if (self->rank < 2) {
        CHECK_OK(covey_comm_from_address(address, "sesame", self->rank, 2, NULL, &self->comm));
        check_works(self->comm, self->rank, 2);
    }
    job_post(self, 0);
}

TEST(a_wrong_secret_is_turned_away_and_harms_nobody)
{
    pick_free_port();
    JOB(3, wrong_secret, .bare = true);
}

static void bad_identities(struct rank *self)
{
    covey_comm *comm = UNCHANGED;
    const covey_id *id = &self->id;
    const covey_status refused = COVEY_ERR_ARGUMENT;
    CHECK_STATUS(covey_comm_from_id(id, -1, 2, NULL, &comm), refused, "rank");
    CHECK_STATUS(covey_comm_from_id(id, 2, 2, NULL, &comm), refused, "rank");
    CHECK_STATUS(covey_comm_from_id(id, 0, 0, NULL, &comm), refused, "size");
    CHECK_STATUS(covey_comm_from_id(id, 0, INT_MAX, NULL, &comm), refused, "131072");
    CHECK_STATUS(covey_comm_from_id(NULL, 0, 2, NULL, &comm), refused, "id", "NULL");
    CHECK_STATUS(covey_comm_from_id(&(covey_id){{0}}, 0, 2, NULL, &comm), refused, "covey_id_make");
    CHECK_STATUS(covey_comm_from_address(NULL, "s", 0, 2, NULL, &comm), refused, "address");
    CHECK_STATUS(covey_comm_from_address("localhost", "s", 0, 2, NULL, &comm), refused, "port");
    CHECK_STATUS(covey_comm_from_address(address, NULL, 0, 2, NULL, &comm), refused, "secret");
    CHECK_STATUS(covey_comm_from_address(address, "", 0, 2, NULL, &comm), refused, "secret");
    CHECK_STATUS(covey_comm_from_address(address, "s", 2, 2, NULL, &comm), refused, "rank");
    CHECK(comm == UNCHANGED);
    CHECK_STATUS(covey_comm_from_id(id, 0, 2, NULL, NULL), refused, "NULL");
    CHECK_STATUS(covey_comm_from_address(address, "s", 0, 2, NULL, NULL), refused, "NULL");
    CHECK_STATUS(covey_comm_from_env(NULL, NULL), refused, "NULL");
    CHECK_STATUS(covey_id_make(NULL), refused, "NULL");
}

TEST(bad_identities_are_refused)
{
    pick_free_port();
    JOB(1, bad_identities, .bare = true);
}

static void two_ids(UNUSED struct rank *self)
{
    covey_id a, b;
    CHECK_OK(covey_id_make(&a));
    CHECK_OK(covey_id_make(&b));
    CHECK(memcmp(&a, &b, sizeof a) != 0);
}

TEST(ids_differ)
{
    JOB(1, two_ids, .bare = true);
}

static void incomplete(struct rank *self)
{
    CHECK_STATUS(covey_comm_from_id(&self->id, *(const int *)self->argument, 2,
                                    COVEY_CONFIG(.name = "dp", .timeout_ms = 100), &self->comm),
                 COVEY_ERR_TIMEOUT, "dp", *(const int *)self->argument ? "rank 0" : "rank 1");
}

TEST(joining_times_out_and_names_who_is_missing)
{
    JOB(1, incomplete, &(int){0}, .bare = true);
    JOB(1, incomplete, &(int){1}, .bare = true);
}

static void other_size(struct rank *self)
{
    CHECK_STATUS(covey_comm_from_id(&self->id, self->rank, 2 + self->rank, NULL, &self->comm),
                 COVEY_ERR_MISMATCH, "size");
}

static void same_rank(struct rank *self)
{
    CHECK_STATUS(covey_comm_from_id(&self->id, self->rank > 0, 3, NULL, &self->comm),
                 COVEY_ERR_MISMATCH, "rank 1");
}

TEST(ranks_that_disagree_on_who_they_are_all_hear_of_it)
{
    JOB(2, other_size, .bare = true);
    JOB(3, same_rank, .bare = true);
}

static void check_split(covey_comm *comm, int color, int key, const int *members, int size)
{
    covey_comm *child = UNCHANGED;
    int rank = covey_rank(comm), got[JOB_MAX_RANKS];
    CHECK_OK(covey_comm_split(comm, color, key, NULL, &child));
    if (color == COVEY_NO_COLOR) {
        CHECK(child == NULL);
        return;
    }
    CHECK_EQUAL(covey_size(child), size);
    CHECK_OK(covey_allgather(child, &rank, got, 1, COVEY_INT32, NULL));
    CHECK(memcmp(got, members, (size_t)size * sizeof *got) == 0);
    CHECK_EQUAL(members[covey_rank(child)], rank);
    CHECK_OK(covey_comm_destroy(child));
}

static void splits(struct rank *self)
{
    static const int extremes[] = {INT_MAX, INT_MIN, 0, INT_MAX, -1, INT_MIN};
    int rank = self->rank, parity = rank % 2;
    check_split(self->comm, 0, 0, (int[]){0, 1, 2, 3, 4, 5}, 6);
    check_split(self->comm, INT_MAX, extremes[rank], (int[]){1, 5, 4, 2, 0, 3}, 6);
    check_split(self->comm, parity * 1000, -rank, (int[]){4 + parity, 2 + parity, parity}, 3);
    check_split(self->comm, rank, 0, &rank, 1);
    check_split(self->comm, rank % 3 ? 7 : COVEY_NO_COLOR, 0, (int[]){1, 2, 4, 5}, 4);
    check_split(self->comm, COVEY_NO_COLOR, 0, &rank, 0);
    check_works(self->comm, rank, 6);
}

TEST(a_split_orders_by_key_and_then_by_rank)
{
    JOB(6, splits);
    JOB(6, splits, .threads = ALL_THREADS);
}

static void halving(struct rank *self)
{
    for (int rank = self->rank, size = self->size; size > 1; rank /= 2) {
        covey_comm *child;
        CHECK_OK(covey_comm_split(self->comm, rank % 2, 0, NULL, &child));
        job_leave(self);
        self->comm = child;
        size = (size + 1 - rank % 2) / 2;
        check_works(child, rank / 2, size);
    }
}

TEST(a_child_outlives_its_parent)
{
    JOB(SCALED(33, 9), halving);
}

static void late_for_a_hasty_child(struct rank *self)
{
    covey_comm *child;
    sleep_ms(self->rank * 1500);
    CHECK_OK(covey_comm_split(self->comm, self->rank, 0, COVEY_CONFIG(.timeout_ms = 1000), &child));
    CHECK_OK(covey_comm_destroy(child));
}

TEST(a_split_waits_for_the_parents_ranks_under_the_parents_deadline)
{
    JOB(2, late_for_a_hasty_child);
}

static void split_in_turn(struct rank *self)
{
    struct trial pending;
    covey_comm *child = UNCHANGED;
    BEGIN(&pending, self->comm, DO_ALLREDUCE, NONBLOCKING, .count = 500000);
    CHECK_STATUS(covey_comm_split(self->comm, -2, 0, NULL, &child), COVEY_ERR_ARGUMENT, "color");
    CHECK_STATUS(covey_comm_split(self->comm, 0, 0, NULL, NULL), COVEY_ERR_ARGUMENT, "NULL");
    CHECK(child == UNCHANGED);
    check_split(self->comm, 0, 0, (int[]){0, 1, 2}, 3);
    trial_conclude(&pending);
}

TEST(a_split_takes_its_turn_behind_pending_calls)
{
    JOB(3, split_in_turn);
}

TEST(statuses_have_names_and_the_library_a_version)
{
    assert_string_equal(covey_status_name(COVEY_OK), "COVEY_OK");
    assert_string_equal(covey_status_name(COVEY_ERR_SYSTEM), "COVEY_ERR_SYSTEM");
    assert_non_null(covey_status_name((covey_status)-1));
    assert_int_equal(covey_version(),
                     COVEY_VERSION_MAJOR * 10000 + COVEY_VERSION_MINOR * 100 + COVEY_VERSION_PATCH);
}

enum { MOST_RANKS = SCALED(1024, 100) };

/* Each of four processes drives a quarter of the ranks. Over TCP a rank has some dozens of
 * descriptors, which limits the ranks of a process. */
static void crowd(struct rank *self)
{
    int size = job_network_has_tcp() ? SCALED(256, 64) : MOST_RANKS, each = size / 4;
    covey_comm *comms[MOST_RANKS / 4];
    int32_t ranks[MOST_RANKS / 4], sums[MOST_RANKS / 4];
    struct rlimit files;
    CHECK_EQUAL(getrlimit(RLIMIT_NOFILE, &files), 0);
    if (files.rlim_cur < (rlim_t)size * (job_network_has_tcp() ? 16 : 2))
        check_skip("a process may not have the descriptors of %d ranks", size);
    CHECK_OK(covey_group_begin());
    for (int i = 0; i < each; i++) {
        ranks[i] = self->rank * each + i;
        CHECK_OK(covey_comm_from_id(&self->id, ranks[i], size, NULL, &comms[i]));
    }
    CHECK_OK(covey_group_end());
    CHECK_OK(covey_group_begin());
    for (int i = 0; i < each; i++)
        CHECK_OK(covey_allreduce(comms[i], &ranks[i], &sums[i], 1, COVEY_INT32, COVEY_SUM, NULL));
    CHECK_OK(covey_group_end());
    for (int i = 0; i < each; i++) {
        CHECK_EQUAL(sums[i], size * (size - 1) / 2);
        CHECK_OK(covey_comm_destroy(comms[i]));
    }
}

TEST(a_communicator_may_have_as_many_ranks_as_promised)
{
    JOB(4, crowd, .bare = true);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_environment_gives_one_rank),
        cmocka_unit_test(the_environment_serves_more_than_once),
        cmocka_unit_test(a_partial_or_bad_environment_names_the_variable),
        cmocka_unit_test(a_misspelt_variable_gets_a_warning),
        cmocka_unit_test(ranks_meet_at_an_address_in_any_order),
        cmocka_unit_test(a_wrong_secret_is_turned_away_and_harms_nobody),
        cmocka_unit_test(bad_identities_are_refused),
        cmocka_unit_test(ids_differ),
        cmocka_unit_test(joining_times_out_and_names_who_is_missing),
        cmocka_unit_test(ranks_that_disagree_on_who_they_are_all_hear_of_it),
        cmocka_unit_test(a_split_orders_by_key_and_then_by_rank),
        cmocka_unit_test(a_child_outlives_its_parent),
        cmocka_unit_test(a_split_waits_for_the_parents_ranks_under_the_parents_deadline),
        cmocka_unit_test(a_split_takes_its_turn_behind_pending_calls),
        cmocka_unit_test(statuses_have_names_and_the_library_a_version),
        cmocka_unit_test(a_communicator_may_have_as_many_ranks_as_promised),
    };
    return JOB_MAIN(tests, argc, argv);
}
