/* A wrong call is an error, never a wrong result, a stray write or a hang. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/dice.h"
#include "support/trial.h"

enum { SMALL = 3, LARGE = 100000 };

static covey_comm *fresh(const struct rank *self)
{
    covey_comm *comm;
    CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &comm));
    return comm;
}

/* Nobody leaves before all have their verdict, which a leave could otherwise decide. */
static void discard(struct rank *self, covey_comm *comm)
{
    job_meet(self);
    CHECK_OK(covey_comm_destroy(comm));
}

/* A rank that only sends may learn of it later: at the latest, when it hears from everybody. */
static void check_mismatch_follows(covey_comm *comm, covey_status status)
{
    for (enum verb verb = DO_ALLGATHER; verb <= DO_ALLTOALL && status == COVEY_OK; verb++)
        status = TRY(comm, verb, .count = SMALL);
    CHECK_STATUS(status, COVEY_ERR_MISMATCH, "rank");
    CHECK_STATUS(TRY(comm, DO_BARRIER), COVEY_ERR_MISMATCH);
    CHECK_STATUS(covey_comm_status(comm), COVEY_ERR_MISMATCH);
}

/* Changes a recipe, or returns false if its verb has no such thing to change. */
typedef bool deviation(struct recipe *recipe, int size);

static bool other_verb(struct recipe *recipe, int size)
{
    recipe->verb = (enum verb)((recipe->verb + (unsigned)size - 1) % COLLECTIVES);
    return true;
}

static bool one_more(struct recipe *recipe, UNUSED int size)
{
    recipe->count++;
    return recipe->verb != DO_BARRIER;
}

static bool other_magnitude(struct recipe *recipe, UNUSED int size)
{
    recipe->count = recipe->count == SMALL ? LARGE : SMALL;
    return recipe->verb != DO_BARRIER;
}

static bool no_elements(struct recipe *recipe, UNUSED int size)
{
    recipe->count = 0;
    return recipe->verb != DO_BARRIER;
}

static bool type_of_equal_width(struct recipe *recipe, UNUSED int size)
{
    recipe->dtype = COVEY_INT32;
    return recipe->verb != DO_BARRIER;
}

static bool equal_bytes(struct recipe *recipe, UNUSED int size)
{
    recipe->dtype = COVEY_FLOAT16;
    recipe->count *= 2;
    return recipe->verb != DO_BARRIER;
}

static bool other_op(struct recipe *recipe, UNUSED int size)
{
    recipe->op = COVEY_AVG;
    return verbs[recipe->verb].traits & REDUCES;
}

static bool other_root(struct recipe *recipe, int size)
{
    recipe->root = size - 1;
    return verbs[recipe->verb].traits & ROOTED;
}

/* What the error says of a rank's first call. Of an uneven one it may leave out the count. */
static bool shows_call(const char *shown, const struct recipe *recipe)
{
    unsigned traits = verbs[recipe->verb].traits;
    const char *type = recipe->dtype == COVEY_INT32     ? "int32"
                       : recipe->dtype == COVEY_FLOAT16 ? "float16"
                                                        : "float32";
    char head[64], count[32] = "", root[32] = "", tail[128];
    snprintf(head, sizeof head, " made %s #1", verbs[recipe->verb].name);
    if (strncmp(shown, head, strlen(head)) != 0)
        return false;
    if (recipe->verb == DO_BARRIER)
        return true;
    if (!(traits & UNEVEN))
        snprintf(count, sizeof count, "(%zu x ", recipe->count);
    if (traits & ROOTED)
        snprintf(root, sizeof root, ", root %d", recipe->root);
    const char *op = recipe->op == COVEY_AVG ? ", avg" : ", sum";
    snprintf(tail, sizeof tail, "%s%s%s%s)", count, type, traits & REDUCES ? op : "", root);
    const char *found = strstr(shown, tail);
    return found && found < strchr(shown, ')');
}

static void check_both_calls(const struct recipe *one, const struct recipe *other)
{
    const char *error = covey_last_error(), *first = strstr(error, " made ");
    const char *second = first ? strstr(first + 1, " made ") : NULL;
    if (!second || !((shows_call(first, one) && shows_call(second, other)) ||
                     (shows_call(first, other) && shows_call(second, one))))
        FAIL("both calls are not in: %s", error);
    if (strncmp(first, second, strcspn(first, ")") + 1) == 0)
        FAIL("the calls look alike in: %s", error);
}

/* The odd rank has other inputs too, so any success that rests on its data fails the check. No
 * later call comes to help a rank that waits. */
static void deviate(struct rank *self, struct recipe recipe, int odd)
{
    struct recipe changed = recipe;
    changed.seed++;
    if (!(*(deviation *const *)self->argument)(&changed, self->size))
        return;
    covey_comm *comm = fresh(self);
    covey_status status = trial_try(comm, self->rank == odd ? &changed : &recipe);
    if (status != COVEY_OK)
        check_both_calls(&recipe, &changed);
    job_meet(self);
    check_mismatch_follows(comm, status);
    discard(self, comm);
}

static void deviate_everywhere(struct rank *self)
{
    EACH_COLLECTIVE (verb) {
        for (unsigned i = 0; i < 2; i++) {
            unsigned turn = verb + i + (unsigned)self->size;
            deviate(self,
                    (struct recipe){verb, (enum manner)(turn % MANNERS), .count = i ? LARGE : SMALL,
                                    .blocks = EQUAL},
                    turn % 2 ? 0 : self->size - 1);
        }
    }
}

static void run_deviation(deviation *change)
{
    JOB(2, deviate_everywhere, &change);
    JOB(5, deviate_everywhere, &change);
}

TEST(kinds_differ)
{
    run_deviation(other_verb);
}

TEST(counts_differ_by_one)
{
    run_deviation(one_more);
}

TEST(counts_pick_different_algorithms)
{
    run_deviation(other_magnitude);
}

TEST(one_count_is_zero)
{
    run_deviation(no_elements);
}

TEST(types_differ)
{
    run_deviation(type_of_equal_width);
    run_deviation(equal_bytes);
}

TEST(ops_differ)
{
    run_deviation(other_op);
}

TEST(roots_differ)
{
    run_deviation(other_root);
}

/* No later call comes to help, and the deadline is beyond the job's hard timeout. A rank that only
 * sent may succeed, and then leaves at once in every other round. */
static void random_pairs(struct rank *self)
{
    static const size_t counts[] = {0, SMALL, 2000, LARGE};
    uint64_t dice = (uint64_t)self->size;
    for (int round = 0; round < SCALED(40, 10); round++) {
        struct recipe recipes[2];
        for (size_t i = 0; i < 2; i++)
            recipes[i] = (struct recipe){(enum verb)dice_roll(&dice, COLLECTIVES),
                                         (enum manner)dice_roll(&dice, MANNERS),
                                         .count = counts[dice_roll(&dice, COUNT_OF(counts))],
                                         .root = (int)dice_roll(&dice, self->size),
                                         .blocks = EQUAL,
                                         .seed = i};
        int first = (int)dice_roll(&dice, self->size);
        int odd = 1 + (int)dice_roll(&dice, self->size - 1);
        if (recipes[0].verb == recipes[1].verb)
            continue;
        covey_comm *comm = fresh(self);
        job_meet(self);
        covey_status status = trial_try(comm, &recipes[(self->rank + first) % self->size < odd]);
        if (status != COVEY_OK) {
            CHECK_STATUS(status, COVEY_ERR_MISMATCH);
            check_both_calls(&recipes[0], &recipes[1]);
        }
        if (round % 2)
            CHECK_OK(covey_comm_destroy(comm));
        else
            discard(self, comm);
    }
}

TEST(every_rank_that_waits_is_shown_both_calls)
{
    JOB(7, random_pairs);
}

static void both_calls(struct rank *self)
{
    RUN(self->comm, DO_BARRIER);
    CHECK_STATUS(TRY(self->comm, DO_ALLREDUCE, .count = 100 + (size_t)self->rank),
                 COVEY_ERR_MISMATCH, "allreduce #2 (100 x float32, sum)",
                 "allreduce #2 (101 x float32, sum)", "rank 0", "rank 1");
}

TEST(the_error_shows_both_calls)
{
    JOB(2, both_calls);
}

static void nobody_sends(struct rank *self)
{
    CHECK_STATUS(TRY(self->comm, DO_BROADCAST, .count = SMALL, .root = 1 - self->rank),
                 COVEY_ERR_MISMATCH, "root 0", "root 1");
}

TEST(two_ranks_name_each_other_root)
{
    JOB(2, nobody_sends);
}

/* The same largest and total, and this rank's own count is right. */
static void swapped_counts(struct rank *self)
{
    size_t counts[] = {4, self->rank ? 2 : 3, self->rank ? 3 : 2};
    float in[9] = {0}, out[9];
    covey_comm *comm = fresh(self);
    CHECK_STATUS(covey_allgatherv(comm, in, out, counts, NULL, COVEY_FLOAT32, NULL),
                 COVEY_ERR_MISMATCH, "allgatherv");
    discard(self, comm);
    CHECK_STATUS(
        covey_reduce_scatterv(self->comm, in, out, counts, NULL, COVEY_FLOAT32, COVEY_SUM, NULL),
        COVEY_ERR_MISMATCH, "reduce_scatterv");
}

TEST(uneven_counts_differ_only_in_order)
{
    JOB(3, swapped_counts);
}

/* The two lists have the same largest count and, as the error shows, the same digest. */
static void colliding_counts(struct rank *self)
{
    static const size_t counts[2][3] = {{16, 339, 900}, {52, 701, 900}};
    float in[900] = {0}, out[2000];
    CHECK_STATUS(
        covey_allgatherv(self->comm, in, out, counts[self->rank > 0], NULL, COVEY_FLOAT32, NULL),
        COVEY_ERR_MISMATCH, "e3c51a51");
}

TEST(uneven_counts_differ_but_their_digests_do_not)
{
    JOB(3, colliding_counts);
}

static void message_differs(struct rank *self)
{
    deviation *const changes[] = {one_more, other_magnitude, no_elements, type_of_equal_width,
                                  equal_bytes};
    for (size_t i = 0; i < 4 * COUNT_OF(changes); i++) {
        struct recipe recipe = {self->rank ? DO_RECV + i % 3 / 2 : DO_SEND,
                                .count = i & 1 ? LARGE : SMALL, .peer = 1 - self->rank, .tag = 9};
        covey_comm *comm = fresh(self);
        if (self->rank == (int)(i >> 1 & 1))
            changes[i / 4](&recipe, 2);
        covey_status status = trial_try(comm, &recipe);
        if (self->rank == 1)
            CHECK_STATUS(status, COVEY_ERR_MISMATCH, "send", "recv", "tag 9");
        check_mismatch_follows(comm, status);
        discard(self, comm);
    }
}

TEST(a_message_differs_in_count_or_type)
{
    JOB(2, message_differs);
}

/* Rank 1 loses one bucket of several that look alike, and must not add its next to their last. */
static void skipped_bucket(struct rank *self)
{
    bool refused = *(const bool *)self->argument;
    covey_status status = COVEY_OK;
    RUN(self->comm, DO_ALLREDUCE, .count = SMALL);
    job_meet(self);
    if (self->rank == 1)
        status = covey_allreduce(self->comm, NULL, NULL, refused ? SMALL : 0, COVEY_FLOAT32,
                                 COVEY_SUM, NULL);
    if (self->rank == 1 && refused)
        CHECK_STATUS(status, COVEY_ERR_ARGUMENT);
    CHECK_STATUS(TRY(self->comm, DO_ALLREDUCE, .count = SMALL), COVEY_ERR_MISMATCH, "allreduce #");
    job_meet(self);
}

TEST(a_refused_or_empty_call_keeps_its_place)
{
    JOB(3, skipped_bucket, &(bool){true});
    JOB(3, skipped_bucket, &(bool){false});
}

static void refusal_then_silence(struct rank *self)
{
    if (self->rank == 1)
        CHECK_STATUS(TRY(self->comm, DO_BROADCAST, .root = self->size), COVEY_ERR_ARGUMENT);
    else
        CHECK_STATUS(TRY(self->comm, DO_BROADCAST, .count = SMALL, .root = 1), COVEY_ERR_MISMATCH,
                     "rank 1", "refused");
    job_meet(self);
}

TEST(those_who_wait_learn_of_a_refusal_with_no_further_call)
{
    JOB(3, refusal_then_silence);
}

static void split_against_call(struct rank *self)
{
    covey_comm *child = NULL;
    CHECK_STATUS(self->rank ? TRY(self->comm, DO_ALLGATHER, .dtype = COVEY_INT32, .count = 2)
                            : covey_comm_split(self->comm, 0, 0, NULL, &child),
                 COVEY_ERR_MISMATCH, "split", "allgather");
    CHECK(child == NULL);
}

TEST(a_split_is_a_collective_like_any_other)
{
    JOB(2, split_against_call);
}

static void other_setting(struct rank *self)
{
    const char *const *setting = self->argument;
    if (self->rank == 2)
        setenv(setting[0], setting[1], 1);
    CHECK_STATUS(covey_comm_from_id(&self->id, self->rank, self->size, NULL, &self->comm),
                 COVEY_ERR_MISMATCH, setting[0], setting[2], setting[3]);
}

static void other_config(struct rank *self)
{
    CHECK_STATUS(covey_comm_from_id(&self->id, self->rank, self->size,
                                    COVEY_CONFIG(.reproducible = self->rank), &self->comm),
                 COVEY_ERR_MISMATCH, "REPRODUCIBLE");
}

TEST(settings_that_steer_the_plan_differ)
{
    static const char *const settings[][4] = {
        {"COVEY_ALGO", "tree", "tree on rank 2", "auto on rank"},
        {"COVEY_SLICE", "4k", "4 KiB on rank 2", "0 B on rank"},
        {"COVEY_REPRODUCIBLE", "on", "on on rank 2", "off on rank"}};
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        JOB(3, other_setting, settings[i], .bare = true);
    JOB(2, other_config, .bare = true);
}

static void far_ahead(struct rank *self)
{
    for (int i = 0; self->rank == 1 && i < 10000; i++)
        CHECK_OK(covey_allreduce(self->comm, NULL, NULL, 0, COVEY_FLOAT32, COVEY_SUM, NULL));
    job_meet(self);
    if (self->rank == 0)
        CHECK_STATUS(TRY(self->comm, DO_ALLREDUCE, .count = SMALL), COVEY_ERR_MISMATCH, "rank 1");
    job_meet(self);
}

TEST(a_rank_that_skipped_a_call_long_ago_is_still_found)
{
    JOB(2, far_ahead);
}

/* One end of the block from rank 0 to rank 2 takes it to be an element shorter. */
static void one_pair(struct rank *self)
{
    for (int odd = 0; odd <= 2; odd += 2) {
        for (size_t count = 1; count <= LARGE; count *= 256) {
            struct trial trial;
            covey_comm *comm = fresh(self);
            trial_open(&trial, comm, RECIPE(DO_ALLTOALLV, .count = count, .blocks = EQUAL));
            if (self->rank == odd)
                (odd == 0 ? trial.send : trial.recv).counts[2 - odd]--;
            trial.arguments.recv.offsets = trial.recv.offsets;
            covey_status status = trial_attempt(&trial);
            char shorter[64], longer[64];
            snprintf(shorter, sizeof shorter, "alltoallv #1 (%zu x float32)", count - 1);
            snprintf(longer, sizeof longer, "alltoallv #1 (%zu x float32)", count);
            if (self->rank == 2 || status != COVEY_OK)
                CHECK_STATUS(status, COVEY_ERR_MISMATCH, shorter, longer, "rank 0 (", "rank 2 (");
            trial_check_bounds(&trial);
            trial_close(&trial);
            job_meet(self);
            check_mismatch_follows(comm, status);
            discard(self, comm);
        }
    }
}

TEST(one_pair_of_an_alltoallv_differs)
{
    JOB(3, one_pair);
}

/* The root and one other rank differ in that rank's block. Whoever receives it must fail with no
 * later call, also where one of the two takes the block to be empty. */
static void one_block(struct rank *self)
{
    static const size_t pairs[][2] = {{0, 1}, {1, 0}, {SMALL, LARGE}, {LARGE, 0}, {0, LARGE}};
    static float whole[LARGE + 8], part[LARGE];
    int last = self->size - 1;
    for (size_t i = 0; i < 2 * COUNT_OF(pairs); i++) {
        bool gathers = i % 2;
        size_t counts[] = {1, 1, 1, 1, pairs[i / 2][0]};
        size_t own = self->rank == last ? pairs[i / 2][1] : 1;
        char first[32], second[32];
        snprintf(first, sizeof first, "(%zu x float32", pairs[i / 2][0]);
        snprintf(second, sizeof second, "(%zu x float32", pairs[i / 2][1]);
        covey_comm *comm = fresh(self);
        covey_status status =
            gathers ? covey_gatherv(comm, part, own, whole, counts, NULL, COVEY_FLOAT32, 0, NULL)
                    : covey_scatterv(comm, whole, counts, NULL, part, own, COVEY_FLOAT32, 0, NULL);
        if (status != COVEY_OK || self->rank == (gathers ? 0 : last))
            CHECK_STATUS(status, COVEY_ERR_MISMATCH, first, second, "rank 0 (pid", "rank 4 (pid");
        discard(self, comm);
    }
}

TEST(one_block_of_a_gatherv_or_scatterv_differs)
{
    JOB(5, one_block);
}

/* Over TCP the kernel's buffers are the credit, and they hold some MiB. */
static int beyond_credit(void)
{
    return job_network_has_tcp() ? 2000000 : 1000;
}

static void two_roots(struct rank *self)
{
    covey_status status = COVEY_OK;
    for (int i = 0; i < beyond_credit() && status == COVEY_OK; i++)
        status = TRY(self->comm, DO_BROADCAST, .count = SMALL, .root = self->rank);
    CHECK_STATUS(status, COVEY_ERR_MISMATCH, "root 0", "root 1");
    job_meet(self);
}

TEST(two_ranks_that_only_send_find_out_when_their_credit_ends)
{
    JOB(2, two_roots);
}

/* Rank 1 skips a call in which the others only send to it, and the calls that follow travel on
 * other channels. The senders run out of slots in the end, while rank 1 waits for them. */
static void never_taken(struct rank *self)
{
    const enum verb *verb = self->argument;
    covey_status status =
        TRY(self->comm, verb[0], .count = self->rank == 1 ? 0 : 100, .root = verb[0] == DO_GATHER);
    for (int i = 0; i < 1000 && status == COVEY_OK; i++)
        status = TRY(self->comm, verb[1], .count = 100);
    CHECK_STATUS(status, COVEY_ERR_MISMATCH, "#1 (100 x", "rank 1 (pid");
}

TEST(a_message_that_was_never_taken_is_found_long_after)
{
    JOB(3, never_taken, (enum verb[]){DO_GATHER, DO_ALLGATHER}, .hard_timeout_s = 20);
    JOB(3, never_taken, (enum verb[]){DO_BROADCAST, DO_ALLTOALL}, .hard_timeout_s = 20);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kinds_differ),
        cmocka_unit_test(counts_differ_by_one),
        cmocka_unit_test(counts_pick_different_algorithms),
        cmocka_unit_test(one_count_is_zero),
        cmocka_unit_test(types_differ),
        cmocka_unit_test(ops_differ),
        cmocka_unit_test(roots_differ),
        cmocka_unit_test(every_rank_that_waits_is_shown_both_calls),
        cmocka_unit_test(the_error_shows_both_calls),
        cmocka_unit_test(two_ranks_name_each_other_root),
        cmocka_unit_test(uneven_counts_differ_only_in_order),
        cmocka_unit_test(uneven_counts_differ_but_their_digests_do_not),
        cmocka_unit_test(a_message_differs_in_count_or_type),
        cmocka_unit_test(a_refused_or_empty_call_keeps_its_place),
        cmocka_unit_test(those_who_wait_learn_of_a_refusal_with_no_further_call),
        cmocka_unit_test(a_split_is_a_collective_like_any_other),
        cmocka_unit_test(settings_that_steer_the_plan_differ),
        cmocka_unit_test(a_rank_that_skipped_a_call_long_ago_is_still_found),
        cmocka_unit_test(one_block_of_a_gatherv_or_scatterv_differs),
        cmocka_unit_test(one_pair_of_an_alltoallv_differs),
        cmocka_unit_test(two_ranks_that_only_send_find_out_when_their_credit_ends),
        cmocka_unit_test(a_message_that_was_never_taken_is_found_long_after),
    };
    return JOB_MAIN(tests, argc, argv);
}
