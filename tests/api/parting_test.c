/* Ranks and connections that go at the worst moment. The library's reads come through this program,
 * which can hold one up as a lost packet would, reset it, or interrupt it as a signal would. */
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/trial.h"

#define EXPORTED __attribute__((visibility("default")))

enum { GREETING_BYTES = 104, SHORT_FRAMES_BYTES = 48, DELAY_MS = 500, TIMEOUT_MS = 20000 };

/* Of a handshake that this process begins: the challenge comes in time, and the answer late. */
static _Atomic enum { NO_DELAY, BEFORE_CHALLENGE, BEFORE_ANSWER, ANSWER_HELD } delay;
static _Atomic int long_frames_to_lose;
static _Atomic bool holds_data;
static void (*_Atomic interruption)(void);

static bool holds_back(int socket)
{
    static int64_t until;
    if (delay == BEFORE_ANSWER &&
        syscall(SYS_recvfrom, socket, &(char){0}, 1, MSG_PEEK, NULL, NULL) == 1) {
        until = now_ms() + DELAY_MS;
        delay = ANSWER_HELD;
    }
    return delay == BEFORE_ANSWER || (delay == ANSWER_HELD && now_ms() < until);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved */
EXPORTED ssize_t recv(int socket, void *data, size_t bytes, int flags)
{
    if (bytes == GREETING_BYTES && holds_back(socket)) {
        sleep_ms(1);
        errno = EAGAIN;
        return -1;
    }
    ssize_t got = syscall(SYS_recvfrom, socket, data, bytes, flags, NULL, NULL);
    if (got == GREETING_BYTES && delay == BEFORE_CHALLENGE)
        delay = BEFORE_ANSWER;
    if (!long_frames_to_lose || bytes == GREETING_BYTES || got <= SHORT_FRAMES_BYTES)
        return got;
    long_frames_to_lose--;
    errno = ECONNRESET;
    return -1;
}

EXPORTED ssize_t recvmsg(int socket, struct msghdr *message, int flags)
{
    if (interruption)
        interruption();
    if (holds_data) {
        errno = EAGAIN;
        return -1;
    }
    return syscall(SYS_recvmsg, socket, message, flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void shorten_timeout(struct rank *self)
{
    self->config.timeout_ms = TIMEOUT_MS;
}

static covey_request *call_and_get_no_answer(struct rank *self, int peer, int *value)
{
    covey_request *request;
    delay = BEFORE_CHALLENGE;
    CHECK_OK(
        covey_recv(self->comm, value, 1, COVEY_INT32, peer, 0, COVEY_OPTS(.request = &request)));
    while (delay != ANSWER_HELD)
        sleep_ms(1);
    return request;
}

static void send_and_go(struct rank *self)
{
    int value = 7 * self->rank;
    RUN(self->comm, DO_BARRIER);
    sleep_ms(100);
    if (self->rank == 0) {
        covey_request *request = call_and_get_no_answer(self, 1, &value);
        job_post(self, 0);
        CHECK_OK(covey_wait(request));
        CHECK_EQUAL(value, 7);
        return;
    }
    job_await(self, 0, 1);
    CHECK_OK(covey_send(self->comm, &value, 1, COVEY_INT32, 0, 0, NULL));
    if (self->argument)
        exit(EXIT_SUCCESS);
}

TEST(data_arrives_although_the_leave_overtakes_its_connection)
{
    JOB(2, send_and_go, .network = "tcp", .prepare = shorten_timeout);
    JOB(2, send_and_go, "exits", .network = "tcp", .prepare = shorten_timeout);
}

/* Ranks 0 and 3 of 6 have no connection until they need one. */
static void go_while_calling(struct rank *self)
{
    int value;
    job_meet(self);
    if (self->rank == 3) {
        covey_request *request = call_and_get_no_answer(self, 0, &value);
        job_leave(self);
        covey_request_free(request);
        job_post(self, 0);
    }
    job_await(self, 0, 1);
    if (self->rank == 0)
        CHECK_STATUS(covey_recv(self->comm, &value, 1, COVEY_INT32, 3, 0, NULL),
                     COVEY_ERR_PEER_LOST, "rank 3", "has left");
    job_meet(self);
}

TEST(a_rank_that_leaves_in_mid_handshake_has_not_died)
{
    JOB(6, go_while_calling, .network = "tcp");
}

/* Rank 1 sends, and then fails alone for want of rank 2. Rank 0 hears of that before it gets the
 * message, which has no need of rank 2. */
static void send_and_miss_a_leaver(struct rank *self)
{
    struct trial trial;
    if (self->rank == 2) {
        job_leave(self);
    } else if (self->rank == 1) {
        RUN(self->comm, DO_SEND, .count = 1);
        job_await(self, 0, 1);
        RUN(self->comm, DO_SEND, .count = 3);
        CHECK_STATUS(TRY(self->comm, DO_BARRIER), COVEY_ERR_PEER_LOST, "rank 2", "has left");
        job_post(self, 1);
    } else {
        RUN(self->comm, DO_RECV, .count = 1, .peer = 1);
        holds_data = true;
        BEGIN(&trial, self->comm, DO_RECV, NONBLOCKING, .count = 3, .peer = 1);
        job_post(self, 0);
        job_await(self, 1, 1);
        sleep_ms(DELAY_MS);
        holds_data = false;
        trial_conclude(&trial);
    }
    job_meet(self);
}

TEST(a_message_arrives_although_its_senders_later_failure_overtakes_it)
{
    JOB(3, send_and_miss_a_leaver, .network = "tcp", .prepare = shorten_timeout);
}

static void split_with_a_reset(struct rank *self)
{
    covey_comm *child = NULL;
    job_meet(self);
    long_frames_to_lose = self->rank == 0 ? 3 : 0;
    CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &child));
    CHECK_EQUAL(long_frames_to_lose, 0);
    RUN(child, DO_ALLREDUCE, .count = 3);
    job_meet(self);
    CHECK_OK(covey_comm_destroy(child));
}

TEST(set_up_data_that_a_reset_loses_is_sent_again)
{
    JOB(2, split_with_a_reset, .network = "tcp", .prepare = shorten_timeout);
}

static struct rank *interrupted;

static void exit_as_a_handler_would(void)
{
    job_post(interrupted, 0);
    sleep_ms(DELAY_MS);
    exit(EXIT_SUCCESS);
}

static void exit_within_a_call(struct rank *self)
{
    RUN(self->comm, DO_BARRIER);
    if (self->rank == 1) {
        job_await(self, 0, 1);
        return;
    }
    interrupted = self;
    interruption = exit_as_a_handler_would;
    covey_barrier(self->comm, NULL);
    FAIL("the call read nothing");
}

TEST(a_signal_handler_can_exit_while_a_peer_leaves)
{
    JOB(2, exit_within_a_call, .network = "tcp", .hard_timeout_s = 30);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(data_arrives_although_the_leave_overtakes_its_connection),
        cmocka_unit_test(a_rank_that_leaves_in_mid_handshake_has_not_died),
        cmocka_unit_test(a_message_arrives_although_its_senders_later_failure_overtakes_it),
        cmocka_unit_test(set_up_data_that_a_reset_loses_is_sent_again),
        cmocka_unit_test(a_signal_handler_can_exit_while_a_peer_leaves),
    };
    return JOB_MAIN(tests, argc, argv);
}
