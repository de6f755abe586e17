/* Every collective against the reference, as the tuner picks its algorithm. */
#include "support/sweep.h"

static const int all_sizes[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 33};

/* The two largest sizes have hundreds of connections, so only the plain run over TCP takes them. */
static size_t count_sizes(void)
{
    return COUNT_OF(all_sizes) -
           (SCALED(job_network_has_machines(), job_network_has_tcp()) ? 2 : 0);
}

static void on_all_sizes(rank_fn *body, int threads)
{
    for (size_t i = 0; i < count_sizes(); i++)
        JOB(all_sizes[i], body, .threads = threads);
}

static void manners(struct rank *self)
{
    sweep_manners(self->comm, 3);
    sweep_manners(self->comm, 301);
    sweep_ring(self->comm, 301);
}

TEST(every_manner_on_processes)
{
    on_all_sizes(manners, 1);
}

TEST(every_manner_on_threads)
{
    on_all_sizes(manners, ALL_THREADS);
}

TEST(every_manner_on_threads_of_several_processes)
{
    JOB(7, manners, .threads = 3);
}

/* Either side of a cache line's payload, and of one unit of a share for each rank. */
static void short_counts(struct rank *self)
{
    size_t shares = 16 * (size_t)self->size;
    const size_t counts[] = {0,  1,  2,  4,  7,          8,      9,         15,
                             16, 17, 33, 65, shares - 1, shares, shares + 1};
    sweep_counts(self->comm, counts, COUNT_OF(counts));
}

TEST(short_and_empty_buffers)
{
    on_all_sizes(short_counts, 1);
}

/* Either side of each power of two, where slices end and the tuner changes its mind. */
static void long_counts(struct rank *self)
{
    size_t most = SCALED(1 << 21, 1 << 19) / (size_t)(self->size * self->size);
    for (size_t power = 512; power <= most; power *= 2) {
        const size_t counts[] = {power - 1, power, power + 1};
        bool dear = power * 8 > most;
        sweep_counts(self->comm, counts + (dear ? 2 : 0), dear ? 1 : 3);
    }
}

TEST(buffers_of_many_slices)
{
    for (size_t i = 1; i < count_sizes(); i++)
        JOB(all_sizes[i], long_counts);
}

/* Longer than all the shared memory of a rank, so that every slot is used again. */
static void laps(struct rank *self)
{
    size_t count = (9 << 20) / sizeof(float) + 5;
    RUN(self->comm, DO_ALLREDUCE, .count = count, .in_place = true, .offset = 1);
    RUN(self->comm, DO_REDUCE, .count = count, .root = self->size - 1);
    RUN(self->comm, DO_BROADCAST, .count = count, .root = 1);
    for (enum verb verb = DO_REDUCE_SCATTER; verb < COLLECTIVES; verb++)
        RUN(self->comm, verb, .count = count / (size_t)self->size, .in_place = verb % 2);
}

TEST(buffers_longer_than_the_pool)
{
    JOB(3, laps);
    JOB(SCALED(9, 4), laps);
}

static void roots_and_blocks(struct rank *self)
{
    sweep_roots(self->comm, 5);
    sweep_roots(self->comm, 20000 / (size_t)self->size);
    sweep_blocks(self->comm, 1);
    sweep_blocks(self->comm, 100000 / (size_t)self->size);
}

TEST(every_root_and_arrangement)
{
    for (int size = 1; size <= SCALED(9, 5); size++)
        JOB(size, roots_and_blocks);
}

static void types(struct rank *self)
{
    EACH_COLLECTIVE (verb)
        if (self->size <= 5 || verb == DO_ALLREDUCE)
            sweep_types(self->comm, verb, self->size <= 5 ? 263 : 67);
    if (self->size <= 5)
        sweep_types(self->comm, DO_ALLREDUCE, 40001);
}

TEST(every_type_and_op)
{
    on_all_sizes(types, 1);
}

/* The root only sends, so nothing but credit keeps it from overwriting what is still unread. */
static void eager_root(struct rank *self)
{
    for (enum verb verb = DO_REDUCE; verb <= DO_BROADCAST; verb++) {
        for (uint64_t i = 0; i < 2000; i++) {
            if (i % 1000 == 0 && (self->rank == 0) == (verb == DO_REDUCE))
                sleep_ms(30);
            RUN(self->comm, verb, .count = i % 7 ? 1 + i % 5 : 5000, .seed = i);
        }
    }
}

TEST(senders_cannot_lap_their_readers)
{
    JOB(3, eager_root);
}

static void own_ways(struct rank *self)
{
    for (int i = 0; i < 2 * MANNERS; i++)
        EACH_COLLECTIVE (verb)
            CHECK_OK(TRY(self->comm, verb, (enum manner)((self->rank + i) % MANNERS),
                         .count = i % 2 ? 30000 : 10, .offset = self->rank,
                         .in_place = verb != DO_ALLTOALLV && (self->rank + i / 2) % 2));
}

TEST(manner_placement_and_alignment_are_each_ranks_own)
{
    JOB(4, own_ways);
}

static void no_buffers(struct rank *self)
{
    EACH_COLLECTIVE (verb) {
        struct trial trial;
        trial_open(&trial, self->comm, RECIPE(verb, .count = 0));
        trial.arguments.send.data = trial.arguments.recv.data = NULL;
        CHECK_OK(trial_issue(&trial));
        trial_conclude(&trial);
    }
}

TEST(empty_buffers_may_be_null)
{
    JOB(1, no_buffers);
    JOB(3, no_buffers);
}

static void latecomers(struct rank *self)
{
    for (int late = 0; late < self->size; late++) {
        static const int event = 0;
        if (self->rank == late)
            sleep_ms(10);
        job_post(self, event);
        CHECK_OK(covey_barrier(self->comm, NULL));
        CHECK(job_posts(self, event) >= (late + 1) * self->size);
    }
}

TEST(a_barrier_waits_for_every_rank)
{
    JOB(2, latecomers);
    JOB(9, latecomers);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_manner_on_processes),
        cmocka_unit_test(every_manner_on_threads),
        cmocka_unit_test(every_manner_on_threads_of_several_processes),
        cmocka_unit_test(short_and_empty_buffers),
        cmocka_unit_test(buffers_of_many_slices),
        cmocka_unit_test(buffers_longer_than_the_pool),
        cmocka_unit_test(every_root_and_arrangement),
        cmocka_unit_test(every_type_and_op),
        cmocka_unit_test(senders_cannot_lap_their_readers),
        cmocka_unit_test(manner_placement_and_alignment_are_each_ranks_own),
        cmocka_unit_test(empty_buffers_may_be_null),
        cmocka_unit_test(a_barrier_waits_for_every_rank),
    };
    return JOB_MAIN(tests, argc, argv);
}
