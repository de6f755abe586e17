/* What ranks learn over TCP of a peer that has left, stalls, or has lost its connections. */
#include <linux/sockios.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "support/trial.h"

enum { BEYOND_THE_READERS_BUFFER = 250000 };

/* ---- Leaving ---- */

static void furnish_with_large_send_buffers(UNUSED int machine)
{
    FILE *setting = fopen("/proc/sys/net/ipv4/tcp_wmem", "w");
    if (!setting || fputs("4194304 4194304 4194304", setting) < 0 || fclose(setting) != 0)
        check_skip("cannot set the size of a namespace's send buffers");
}

/* The last broadcast lies mostly in the root's own kernel when the root goes. */
static void go_before_the_reader_comes(struct rank *self)
{
    bool exits = self->argument != NULL;
    RUN(self->comm, DO_BARRIER);
    job_await(self, 0, self->rank);
    sleep_ms(self->rank * 200);
    RUN(self->comm, DO_BROADCAST, .count = BEYOND_THE_READERS_BUFFER, .dtype = COVEY_FLOAT32);
    if (self->rank == 1) {
        CHECK_STATUS(covey_barrier(self->comm, NULL), COVEY_ERR_PEER_LOST, "rank 0", "has left");
        return;
    }
    if (!exits)
        job_leave(self);
    job_post(self, 0);
    if (exits)
        exit(EXIT_SUCCESS);
}

TEST(what_a_rank_has_sent_outlasts_it)
{
    JOB(2, go_before_the_reader_comes, .network = "1+1",
        .furnish = furnish_with_large_send_buffers);
    JOB(2, go_before_the_reader_comes, "exits", .network = "1+1",
        .furnish = furnish_with_large_send_buffers);
}

/* Ranks 0 and 5 of 16 have no connection until they need one. */
static void wait_for_a_stranger(struct rank *self)
{
    bool dies = self->argument != NULL;
    int value;
    job_meet(self);
    if (self->rank == 5 && !dies)
        job_leave(self);
    if (self->rank == 5)
        job_post(self, 0);
    if (self->rank == 5 && dies)
        raise(SIGKILL);
    job_await(self, 0, 1);
    if (self->rank == 0) {
        CHECK_STATUS(covey_recv(self->comm, &value, 1, COVEY_INT32, 5, 0, NULL),
                     COVEY_ERR_PEER_LOST, "rank 5", dies ? "has died" : "has left");
        CHECK_EQUAL(covey_comm_status(self->comm), dies ? COVEY_ERR_PEER_LOST : COVEY_OK);
        job_post(self, 1);
    }
    job_await(self, 1, 1);
}

TEST(a_rank_that_was_never_called_is_known_to_have_left_or_died)
{
    JOB(16, wait_for_a_stranger, .network = "tcp");
    JOB(16, wait_for_a_stranger, "dies", .network = "tcp", .killed = 1 << 5);
}

/* Rank 0 knows of rank 11 only that its port is closed, and gets its part by way of others. */
static void reduce_after_a_stranger_has_left(struct rank *self)
{
    int value = 1, sum = 0;
    if (self->rank == 0) {
        job_await(self, 0, 1);
        CHECK_STATUS(covey_recv(self->comm, &value, 1, COVEY_INT32, 11, 0, NULL),
                     COVEY_ERR_PEER_LOST, "has left", "tried");
        job_post(self, 1);
    } else if (self->rank != 11) {
        job_await(self, 1, 1);
        sleep_ms(200);
    }
    CHECK_OK(covey_reduce(self->comm, &value, &sum, 1, COVEY_INT32, COVEY_SUM, 0, NULL));
    CHECK(self->rank != 0 || sum == self->size);
    if (self->rank == 11) {
        job_leave(self);
        job_post(self, 0);
    }
}

TEST(a_rank_that_left_unseen_fails_only_those_who_wait_for_it)
{
    JOB(16, reduce_after_a_stranger_has_left, .network = "tcp");
}

/* ---- Stalls ---- */

static void stall_far_away(struct rank *self)
{
    bool stops = self->argument != NULL;
    int value = 1;
    job_meet(self);
    if (self->rank == 5 && stops) {
        if (fork() == 0) {
            job_await(self, 0, self->size - 1);
            kill(getppid(), SIGCONT);
            _exit(EXIT_SUCCESS);
        }
        raise(SIGSTOP);
    }
    if (self->rank != 5) {
        CHECK_STATUS(covey_allreduce(self->comm, &value, &value, 1, COVEY_INT32, COVEY_SUM,
                                     COVEY_OPTS(.timeout_ms = self->rank ? 60000 : 5000)),
                     COVEY_ERR_TIMEOUT, "rank 5 (pid",
                     stops ? "does not answer" : "has not made this call",
                     self->rank ? "by rank 0" : "");
        job_post(self, 0);
    }
    job_await(self, 0, self->size - 1);
}

TEST(a_timeout_names_a_culprit_that_is_no_neighbour)
{
    JOB(16, stall_far_away, .network = "tcp");
    JOB(16, stall_far_away, "stops", .network = "tcp");
}

/* ---- Resets ---- */

static void reset(int socket, UNUSED int port)
{
    network_reset_connection(socket);
}

static void lose_connections(struct rank *self)
{
    job_meet(self);
    CHECK(self->rank == 0 || network_each_socket(false, reset) > 0);
    job_meet(self);
    RUN(self->comm, DO_ALLREDUCE, .count = 100000);
    RUN(self->comm, DO_ALLTOALL, .count = 5);
    job_meet(self);
    CHECK(self->rank == 0 || network_each_socket(false, reset) > 0);
    job_meet(self);
    CHECK_STATUS(covey_barrier(self->comm, NULL), COVEY_ERR_PEER_LOST, "has been reset");
    job_meet(self);
}

TEST(a_reset_is_no_death_and_fails_the_job_only_if_data_is_lost)
{
    JOB(2, lose_connections, .network = "1+1");
}

static void reset_if_loaded(int socket, int port)
{
    int unsent = 0;
    if (ioctl(socket, SIOCOUTQ, &unsent) == 0 && unsent > BEYOND_THE_READERS_BUFFER)
        reset(socket, port);
}

static void lose_data_and_leave(struct rank *self)
{
    static float data[BEYOND_THE_READERS_BUFFER];
    RUN(self->comm, DO_BARRIER);
    job_meet(self);
    job_await(self, 0, self->rank);
    covey_status status = covey_broadcast(self->comm, data, data, COUNT_OF(data), COVEY_FLOAT32, 0,
                                          COVEY_OPTS(.timeout_ms = 15000));
    if (self->rank == 1) {
        CHECK_STATUS(status, COVEY_ERR_PEER_LOST, "rank 0", "has been reset");
        return;
    }
    CHECK_OK(status);
    network_each_socket(false, reset_if_loaded);
    job_leave(self);
    job_post(self, 0);
}

TEST(data_that_a_leaver_could_not_deliver_is_missed_at_once)
{
    JOB(2, lose_data_and_leave, .network = "1+1", .furnish = furnish_with_large_send_buffers);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_a_rank_has_sent_outlasts_it),
        cmocka_unit_test(a_rank_that_was_never_called_is_known_to_have_left_or_died),
        cmocka_unit_test(a_rank_that_left_unseen_fails_only_those_who_wait_for_it),
        cmocka_unit_test(a_timeout_names_a_culprit_that_is_no_neighbour),
        cmocka_unit_test(a_reset_is_no_death_and_fails_the_job_only_if_data_is_lost),
        cmocka_unit_test(data_that_a_leaver_could_not_deliver_is_missed_at_once),
    };
    return JOB_MAIN(tests, argc, argv);
}
