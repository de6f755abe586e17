/* Tagged messages: matching, order, and that none holds up another. */
#include <pthread.h>
#include <stdlib.h>

#include "support/sweep.h"

enum { RECEIVED };
enum { LARGE = 300001 };

/* Rank 0 sends, and any other receives from it. */
static struct recipe from_zero(const struct rank *self, int to, struct recipe *recipe)
{
    recipe->verb = self->rank == 0 ? DO_SEND : DO_RECV;
    recipe->peer = self->rank == 0 ? to : 0;
    return *recipe;
}

#define ONE_WAY(self, ...) ((struct recipe[]){from_zero(self, 1, RECIPE(__VA_ARGS__))})

static void rings(struct rank *self)
{
    sweep_ring(self->comm, 0);
    for (size_t power = 2; power <= (self->size <= 3 ? 1 << 21 : 1 << 15); power *= 4)
        for (size_t count = power - 1; count <= power + 1; count++)
            sweep_ring(self->comm, count);
}

TEST(every_length_round_a_ring_or_to_oneself)
{
    JOB(1, rings);
    JOB(2, rings);
    JOB(3, rings, .threads = ALL_THREADS);
    JOB(9, rings);
}

static void types(struct rank *self)
{
    EACH_DTYPE (dtype)
        for (enum manner manner = BLOCKING; manner < MANNERS; manner++)
            trial_run(self->comm, ONE_WAY(self, .manner = manner, .dtype = dtype, .count = 77,
                                          .tag = INT32_MAX, .offset = self->rank + 1));
}

TEST(every_type_and_manner)
{
    JOB(2, types);
}

static size_t mixed_count(int i)
{
    return i % 97 == 0 ? LARGE : i % 5 == 0 ? 3000 : (size_t)i % 7;
}

/* Each side in turn posts all its calls before the other starts. */
static void one_tag(struct rank *self)
{
    enum { MESSAGES = 300 };
    struct trial *trials = check_alloc(MESSAGES * sizeof *trials);
    for (int first = 0; first < 2; first++) {
        job_await(self, first, self->rank != first);
        for (int i = 0; i < MESSAGES; i++)
            trial_begin(&trials[i], self->comm,
                        ONE_WAY(self,
                                .manner = self->rank == first || i % 2 ? NONBLOCKING : BLOCKING,
                                .count = mixed_count(i), .seed = (uint64_t)i));
        job_post(self, first);
        for (int i = MESSAGES - 1; i >= 0; i--)
            trial_conclude(&trials[i]);
        job_meet(self);
    }
    free(trials);
}

TEST(messages_of_one_tag_keep_their_order)
{
    JOB(2, one_tag);
}

/* One side posts thousands of calls; the other answers them one by one, the newest first. */
static void backwards(struct rank *self)
{
    enum { MESSAGES = SCALED(4000, 1500) };
    bool poster = self->rank == *(const int *)self->argument;
    struct trial *trials = check_alloc(MESSAGES * sizeof *trials);
    for (int i = 0; i < MESSAGES; i++)
        trial_open(&trials[i], self->comm,
                   ONE_WAY(self, .manner = poster ? NONBLOCKING : BLOCKING, .count = mixed_count(i),
                           .tag = i, .seed = (uint64_t)i));
    for (int i = 0; poster && i < MESSAGES; i++)
        CHECK_OK(trial_issue(&trials[i]));
    RUN(self->comm, DO_ALLREDUCE, .count = LARGE);
    for (int i = MESSAGES - 1; i >= 0; i--) {
        if (!poster)
            CHECK_OK(trial_issue(&trials[i]));
        trial_conclude(&trials[i]);
    }
    free(trials);
}

TEST(unmatched_sends_hold_up_no_other)
{
    JOB(2, backwards, &(int){0});
}

TEST(unmatched_receives_hold_up_no_other)
{
    JOB(2, backwards, &(int){1});
}

/* Rank 2 makes no call until ranks 0 and 1 have finished all their own business. */
static void deaf_peer(struct rank *self)
{
    enum { MESSAGES = SCALED(3000, 1000) };
    struct trial *trials = check_alloc(MESSAGES * sizeof *trials);
    job_await(self, RECEIVED, self->rank == 2 ? 2 : 0);
    for (int i = 0; self->rank != 1 && i < MESSAGES; i++) {
        struct recipe recipe = from_zero(self, 2,
                                         RECIPE(.manner = NONBLOCKING, .count = mixed_count(i),
                                                .tag = i % 3, .seed = (uint64_t)i));
        trial_begin(&trials[i], self->comm, &recipe);
    }
    for (int i = 0; self->rank != 2 && i < 200; i++)
        trial_run(self->comm, ONE_WAY(self, .count = mixed_count(i), .seed = (uint64_t)i));
    job_post(self, RECEIVED);
    for (int i = 0; self->rank != 1 && i < MESSAGES; i++)
        trial_conclude(&trials[i]);
    free(trials);
}

TEST(a_rank_that_is_not_calling_holds_up_no_other)
{
    JOB(3, deaf_peer);
}

static void receive_from_all(struct rank *self, size_t count, int each)
{
    int seen[JOB_MAX_RANKS] = {0};
    for (int i = 0; i < each * (self->size - 1); i++) {
        struct trial trial;
        BEGIN(&trial, self->comm, DO_RECV_ANY, (enum manner)(i % MANNERS), .count = count,
              .tag = 5);
        CHECK_OK(trial_finish(&trial));
        CHECK(trial.source > 0 && trial.source < self->size);
        trial.recipe.seed = (uint64_t)seen[trial.source]++;
        trial_check(&trial);
        trial_close(&trial);
    }
    for (int rank = 1; rank < self->size; rank++)
        CHECK_EQUAL(seen[rank], each);
}

static void any_source(struct rank *self)
{
    enum { EACH = 10 };
    struct trial decoy;
    if (self->rank == 1)
        BEGIN(&decoy, self->comm, DO_SEND, NONBLOCKING, .count = 2, .tag = 6);
    for (size_t count = 1; count < LARGE; count *= 300) {
        if (self->rank == 0)
            receive_from_all(self, count, EACH);
        for (uint64_t i = 0; self->rank > 0 && i < EACH; i++)
            RUN(self->comm, DO_SEND, .count = count, .tag = 5, .seed = i);
        job_meet(self);
    }
    if (self->rank == 0)
        CHECK_OK(covey_recv_any(self->comm, (float[2]){0}, 2, COVEY_FLOAT32, NULL, 6, NULL));
    if (self->rank == 1)
        trial_conclude(&decoy);
}

TEST(any_source_names_its_sender_and_keeps_each_ones_order)
{
    JOB(5, any_source);
}

static void earlier_receive(struct rank *self)
{
    const enum verb order[] = {DO_RECV_ANY, DO_RECV, DO_RECV_ANY, DO_RECV};
    struct trial trials[COUNT_OF(order)];
    for (size_t i = 0; i < COUNT_OF(order); i++)
        BEGIN(&trials[i], self->comm, order[i], NONBLOCKING, .count = 4, .seed = i);
    for (size_t i = 0; i < COUNT_OF(order); i++)
        RUN(self->comm, DO_SEND, .count = 4, .seed = i);
    for (size_t i = 0; i < COUNT_OF(order); i++)
        trial_conclude(&trials[i]);
}

TEST(the_earlier_receive_wins_whether_or_not_it_names_a_peer)
{
    JOB(1, earlier_receive);
}

static void two_comms(struct rank *self)
{
    covey_comm *other;
    struct trial first, second;
    CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &other));
    struct recipe *a = ONE_WAY(self, .manner = NONBLOCKING, .count = 9, .seed = 1);
    struct recipe *b = ONE_WAY(self, .manner = NONBLOCKING, .count = 9, .seed = 2);
    trial_begin(&first, self->rank ? other : self->comm, self->rank ? b : a);
    trial_begin(&second, self->rank ? self->comm : other, self->rank ? a : b);
    trial_conclude(&first);
    trial_conclude(&second);
    CHECK_OK(covey_comm_destroy(other));
}

TEST(messages_stay_in_their_communicator)
{
    JOB(2, two_comms);
}

struct talker {
    const struct rank *rank;
    int index;
    pthread_t thread;
};

/* Even talkers send to the next rank, where the odd talker of the same tag receives. */
static void *talk(void *argument)
{
    const struct talker *talker = argument;
    const struct rank *self = talker->rank;
    bool sends = talker->index % 2 == 0;
    for (int i = 0; i < 200; i++)
        CHECK_OK(TRY(self->comm, sends ? DO_SEND : DO_RECV,
                     (enum manner)((i + talker->index) % MANNERS), .count = mixed_count(i),
                     .peer = (self->rank + (sends ? 1 : self->size - 1)) % self->size,
                     .tag = talker->index / 2, .seed = (uint64_t)(i * 8 + talker->index / 2)));
    return NULL;
}

static void chatter(struct rank *self)
{
    struct talker talkers[8];
    for (int i = 0; i < (int)COUNT_OF(talkers); i++) {
        talkers[i] = (struct talker){.rank = self, .index = i};
        CHECK_EQUAL(pthread_create(&talkers[i].thread, NULL, talk, &talkers[i]), 0);
    }
    sweep_manners(self->comm, 5);
    sweep_manners(self->comm, 20000);
    for (size_t i = 0; i < COUNT_OF(talkers); i++)
        pthread_join(talkers[i].thread, NULL);
}

TEST(many_threads_talk_beside_collectives)
{
    JOB(1, chatter);
    JOB(3, chatter);
    JOB(2, chatter, .threads = ALL_THREADS);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_length_round_a_ring_or_to_oneself),
        cmocka_unit_test(every_type_and_manner),
        cmocka_unit_test(messages_of_one_tag_keep_their_order),
        cmocka_unit_test(unmatched_sends_hold_up_no_other),
        cmocka_unit_test(unmatched_receives_hold_up_no_other),
        cmocka_unit_test(a_rank_that_is_not_calling_holds_up_no_other),
        cmocka_unit_test(any_source_names_its_sender_and_keeps_each_ones_order),
        cmocka_unit_test(the_earlier_receive_wins_whether_or_not_it_names_a_peer),
        cmocka_unit_test(messages_stay_in_their_communicator),
        cmocka_unit_test(many_threads_talk_beside_collectives),
    };
    return JOB_MAIN(tests, argc, argv);
}
