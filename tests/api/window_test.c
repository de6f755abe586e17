/* The suite of one-sided calls, on host memory. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "support/sweep.h"
#include "support/window_suite.h"

#define EACH_BACKING(backing) for (enum backing backing = 0; (backing) < BACKINGS; (backing)++)

static void suite_on(struct rank *self, enum backing backing)
{
    struct venue venue = host_venue(backing);
    suite_all(self, &venue, self->size == 2 ? SCALED(3 << 20, 300000) + 5 : 100001);
}

static void allocated(struct rank *self)
{
    suite_on(self, ALLOCATED);
}

/* Where no part is mapped, it matters little what memory it lies in. */
static void registered(struct rank *self)
{
    suite_on(self, MIXED);
    if (job_network_has_tcp())
        return;
    suite_on(self, POOLED);
    suite_on(self, PLAIN);
}

TEST(allocated_windows)
{
    JOB(1, allocated);
    JOB(2, allocated);
    JOB(3, allocated, .threads = ALL_THREADS);
    JOB(job_network_has_machines() ? 6 : 5, allocated);
}

TEST(registered_windows)
{
    JOB(2, registered);
    JOB(job_network_has_machines() ? 6 : 3, registered);
}

TEST(registered_windows_among_threads_and_processes)
{
    JOB(4, registered, .threads = 2);
}

static void rounds(struct rank *self)
{
    const enum backing *backing = self->argument;
    struct venue venue = host_venue(*backing);
    bool is_whole = *backing == ALLOCATED && !job_network_has_machines() && !job_network_has_ofi();
    suite_rounds(self, &venue, is_whole ? SCALED(1000000, 50000) : SCALED(50000, 10000));
}

TEST(a_million_rounds)
{
    JOB(2, rounds, &(enum backing){ALLOCATED});
}

TEST(rounds_among_threads_and_through_a_proxy_on_shared_memory)
{
    JOB(2, rounds, &(enum backing){ALLOCATED}, .threads = ALL_THREADS);
    JOB(2, rounds, &(enum backing){PLAIN});
}

static void one_thread(struct rank *self)
{
    enum { RANKS = 3 };
    covey_comm *comms[RANKS];
    CHECK_OK(covey_group_begin());
    for (int rank = 0; rank < RANKS; rank++)
        CHECK_OK(covey_comm_from_id(&self->id, rank, RANKS, NULL, &comms[rank]));
    CHECK_OK(covey_group_end());
    EACH_BACKING (backing) {
        struct venue venue = host_venue(backing);
        suite_one_thread(comms, RANKS, &venue);
    }
    for (size_t rank = 0; rank < RANKS; rank++)
        CHECK_OK(covey_comm_destroy(comms[rank]));
}

TEST(one_thread_drives_all_ranks)
{
    JOB(1, one_thread, .bare = true);
}

/* Far more questions than a proxy lets one rank have open, and all ranks ask at once. */
static void many_questions(struct rank *self)
{
    enum { CALLS = 600, EACH = 40000 };
    struct rig rig;
    struct venue venue = host_venue(PLAIN);
    covey_request *requests[CALLS];
    char *got = check_alloc((size_t)CALLS * EACH);
    rig_open(&rig, self, &venue, EACH);
    rig_draw(&rig, rig.part, (uint64_t)self->rank, EACH);
    job_meet(self);
    for (size_t i = 0; i < CALLS; i++)
        CHECK_OK(covey_get(rig.window, got + i * EACH, i % 9 ? i : EACH, rig.next, 0,
                           COVEY_OPTS(.request = &requests[i])));
    rig_barrier(&rig);
    for (size_t i = 0; i < CALLS; i++) {
        rig_check_drawn(&rig, got + i * EACH, (uint64_t)rig.next, i % 9 ? i : EACH);
        CHECK_OK(covey_wait(requests[i]));
    }
    rig_close(&rig);
    free(got);
}

TEST(a_barrier_outlasts_hundreds_of_gets)
{
    JOB(3, many_questions);
}

enum { TALKERS = 3, TURNS = 100, ROW = 40000 };

struct talker {
    struct rig rig;
    int index;
    pthread_t thread;
};

/* Each has a row of the window and two counters: one for data, and one for credit. */
static void *talk(void *argument)
{
    struct talker *talker = argument;
    struct rig *rig = &talker->rig;
    size_t row = (size_t)talker->index * ROW;
    char *buffer = check_alloc(ROW);
    for (uint64_t turn = 0; turn < TURNS; turn++) {
        size_t bytes = turn % 7 ? turn : ROW;
        rig->manner = (int)turn % RIG_MANNERS;
        rig_draw(rig, buffer, turn + row, bytes);
        ISSUE(rig, covey_put_signal, buffer, bytes, rig->next, row, talker->index);
        ISSUE(rig, covey_window_flush, COVEY_ALL_RANKS);
        DO(rig, covey_take_signal, talker->index, 1);
        rig_check_drawn(rig, rig->part + row, turn + row, bytes);
        ISSUE(rig, covey_signal, rig->previous, TALKERS + talker->index);
        DO(rig, covey_take_signal, TALKERS + talker->index, 1);
    }
    free(buffer);
    return NULL;
}

static void chatter(struct rank *self)
{
    struct rig rig, other;
    struct venue venue = host_venue(MIXED);
    struct talker talkers[TALKERS];
    rig_open(&rig, self, &venue, (size_t)TALKERS * ROW);
    for (int i = 0; i < TALKERS; i++) {
        talkers[i] = (struct talker){.rig = rig, .index = i};
        CHECK_EQUAL(pthread_create(&talkers[i].thread, NULL, talk, &talkers[i]), 0);
    }
    for (size_t count = 5; count < 100000; count *= 100) {
        sweep_ring(self->comm, count);
        sweep_counts(self->comm, &count, 1);
        rig_open(&other, self, &venue, count);
        rig_close(&other);
    }
    for (int i = 0; i < TALKERS; i++)
        pthread_join(talkers[i].thread, NULL);
    rig_barrier(&rig);
    rig_close(&rig);
}

TEST(threads_share_a_window_beside_messages_and_collectives)
{
    JOB(3, chatter);
    JOB(2, chatter, .threads = ALL_THREADS);
}

/* The proxy reads past them all to get at the barrier's packets. */
static void unmatched(struct rank *self)
{
    enum { MESSAGES = 300 };
    struct rig rig;
    struct venue venue = host_venue(PLAIN);
    struct trial *sends = check_alloc(MESSAGES * sizeof *sends);
    rig_open(&rig, self, &venue, 8);
    for (size_t i = 0; i < MESSAGES; i++)
        BEGIN(&sends[i], self->comm, DO_SEND, NONBLOCKING, .count = i * i % 9000, .peer = rig.next);
    DO(&rig, covey_put, "proxied", 8, rig.next, 0);
    rig_barrier(&rig);
    CHECK(strcmp(rig.part, "proxied") == 0);
    for (size_t i = 0; i < MESSAGES; i++)
        RUN(self->comm, DO_RECV, .count = i * i % 9000, .peer = rig.previous);
    for (size_t i = 0; i < MESSAGES; i++)
        trial_conclude(&sends[i]);
    rig_close(&rig);
    free(sends);
}

TEST(unmatched_messages_hold_up_no_put)
{
    JOB(2, unmatched);
}

/* Rank 0 comes to each call only after its get, so the others serve that from within the call. */
static void busy_targets(struct rank *self)
{
    struct rig rig, next;
    struct venue venue = host_venue(PLAIN);
    uint64_t word;
    rig_open(&rig, self, &venue, 8);
    for (uint64_t call = 0; call < 3; call++) {
        if (self->rank == 0) {
            sleep_ms(20);
            CHECK_OK(covey_atomic_add(rig.window, 1, 1, 0, &word, COVEY_OPTS(.shape = 99)));
            CHECK_EQUAL(word, call);
        }
        if (call == 0)
            RUN(self->comm, DO_ALLREDUCE, .count = 3);
        else if (call == 1)
            CHECK_OK(covey_comm_agree(self->comm, 1, &word));
        else
            rig_open(&next, self, &venue, 8);
    }
    rig_close(&next);
    rig_close(&rig);
}

TEST(a_target_is_served_while_it_waits_in_another_call)
{
    JOB(2, busy_targets);
}

static void among_other_calls(struct rank *self)
{
    struct rig rig;
    struct venue venue = host_venue(ALLOCATED);
    struct trial before, after;
    covey_comm *child;
    CHECK_OK(covey_group_begin());
    BEGIN(&before, self->comm, DO_ALLREDUCE, .count = 50000);
    rig_begin(&rig, self->comm, &venue, 100);
    CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &child));
    BEGIN(&after, self->comm, DO_ALLGATHER, .count = 3);
    CHECK_OK(covey_group_end());
    trial_conclude(&before);
    trial_conclude(&after);
    rig_finish(&rig);
    rig_barrier(&rig);
    rig_close(&rig);
    RUN(child, DO_ALLREDUCE, .count = 3);
    CHECK_OK(covey_comm_destroy(child));
}

TEST(a_window_is_made_in_a_group_with_other_collectives)
{
    JOB(3, among_other_calls);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(allocated_windows),
        cmocka_unit_test(registered_windows),
        shm_test(registered_windows_among_threads_and_processes),
        cmocka_unit_test(a_million_rounds),
        shm_test(rounds_among_threads_and_through_a_proxy_on_shared_memory),
        cmocka_unit_test(one_thread_drives_all_ranks),
        cmocka_unit_test(a_barrier_outlasts_hundreds_of_gets),
        cmocka_unit_test(threads_share_a_window_beside_messages_and_collectives),
        cmocka_unit_test(unmatched_messages_hold_up_no_put),
        cmocka_unit_test(a_target_is_served_while_it_waits_in_another_call),
        cmocka_unit_test(a_window_is_made_in_a_group_with_other_collectives),
    };
    return JOB_MAIN(tests, argc, argv);
}
