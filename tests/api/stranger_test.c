/* Meetings across machines that strangers call at, or that go wrong. Each job has namespaces of its
 * own, so all may use the same ports. */
#include <arpa/inet.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "api/descriptors.h"
#include "support/dice.h"
#include "support/trial.h"

#define FIRST_IP NETWORK_IPV4 "1"
#define FIRST FIRST_IP ":29500"

enum { DESK_PORT = 29500, RANK_PORT = 5000, CROWD = 1000 };
enum event { PESTERED, JOINED, PESTERED_AGAIN, FINISHED };

static covey_status join_as(struct rank *self, int rank, int size)
{
    return covey_comm_from_address(FIRST, "sesame", rank, size, &self->config, &self->comm);
}

/* ---- Strangers ---- */

static void fix_port(UNUSED struct rank *self)
{
    setenv("COVEY_PORTS", "5000", 1);
}

static struct sockaddr_in first_machine(int port)
{
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    CHECK_EQUAL(inet_pton(AF_INET, FIRST_IP, &name.sin_addr), 1);
    return name;
}

static int call(int port, const void *words, size_t bytes)
{
    struct sockaddr_in name = first_machine(port);
    for (;; sleep_ms(1)) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        CHECK(fd >= 0);
        if (connect(fd, (struct sockaddr *)&name, sizeof name) == 0) {
            send(fd, words, bytes, MSG_NOSIGNAL);
            return fd;
        }
        CHECK_EQUAL(errno, ECONNREFUSED);
        close(fd);
    }
}

static void check_dropped_unanswered(int fd)
{
    char byte;
    CHECK(recv(fd, &byte, 1, 0) <= 0);
    close(fd);
}

/* The crowds stay: one says nothing, and one stops after a byte that could begin a greeting. */
static void pester(int port)
{
    static const char request[] = "GET /metrics HTTP/1.1\r\nHost: node0\r\n\r\n";
    uint64_t noise[1000];
    check_dropped_unanswered(call(port, request, strlen(request)));
    for (size_t i = 0; i < COUNT_OF(noise); i++)
        noise[i] = dice_mix(7, i);
    check_dropped_unanswered(call(port, noise, sizeof noise));
    close(call(port, "", 0));
    for (int i = 0; i < 2 * CROWD; i++)
        call(port, "\x89", (size_t)(i % 2));
}

static void be_the_stranger(struct rank *self)
{
    limit_descriptors(7 * CROWD);
    pester(DESK_PORT);
    pester(RANK_PORT);
    job_post(self, PESTERED);
    job_await(self, JOINED, 2);
    pester(RANK_PORT);
    job_post(self, PESTERED_AGAIN);
    job_await(self, FINISHED, 2);
}

static void work_among_strangers(struct rank *self)
{
    if (self->rank == 2) {
        be_the_stranger(self);
        return;
    }
    limit_descriptors(100);
    job_await(self, PESTERED, self->rank);
    CHECK_OK(join_as(self, self->rank, 2));
    job_post(self, JOINED);
    job_await(self, PESTERED_AGAIN, 1);
    RUN(self->comm, DO_ALLREDUCE, .count = 100000);
    RUN(self->comm, self->rank ? DO_SEND : DO_RECV, .count = 10, .peer = 1 - self->rank);
    job_post(self, FINISHED);
}

TEST(strangers_harm_nobody_at_the_desk_or_at_a_ranks_port)
{
    JOB(3, work_among_strangers, .bare = true, .network = "1+1+1", .prepare = fix_port);
}

/* Rank 2 is left over from a job that had these ports, and another secret. */
static void meet_an_earlier_job(struct rank *self)
{
    const char *places[] = {FIRST, FIRST_IP ":5000"};
    for (size_t i = 0; self->rank == 2 && i < COUNT_OF(places); i++)
        CHECK_STATUS(covey_comm_from_address(places[i], "old", 1, 2, NULL, &self->comm),
                     COVEY_ERR_MISMATCH, "rank 1 has another secret");
    if (self->rank == 2) {
        /* The right secret does not open a rank's own port either. */
        CHECK_STATUS(covey_comm_from_address(places[1], "sesame", 1, 2, NULL, &self->comm),
                     COVEY_ERR_MISMATCH, "another secret");
        job_post(self, PESTERED);
        return;
    }
    job_await(self, PESTERED, self->rank);
    CHECK_OK(join_as(self, self->rank, 2));
    RUN(self->comm, DO_ALLREDUCE, .count = 10);
}

TEST(a_wrong_secret_fails_at_once_and_the_job_goes_on)
{
    JOB(3, meet_an_earlier_job, .bare = true, .network = "1+1+1", .prepare = fix_port);
    job_assert_logged("wrong secret", "the job goes on");
}

static void find_the_port_taken(struct rank *self)
{
    if (self->rank == 1) {
        CHECK_STATUS(join_as(self, 1, 2), COVEY_ERR_SYSTEM, "is not a rank of Covey", FIRST);
        return;
    }
    struct sockaddr_in name = first_machine(DESK_PORT);
    int server = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(server, (struct sockaddr *)&name, sizeof name) == 0 && listen(server, 1) == 0);
    CHECK_STATUS(join_as(self, 0, 2), COVEY_ERR_SYSTEM, "rank 0", "port 29500", "in use");
    int client = accept(server, NULL, NULL);
    char bin[256];
    CHECK(dprintf(client, "HTTP/1.1 400 Bad Request\r\n\r\n") > 0);
    while (read(client, bin, sizeof bin) > 0)
        continue;
}

TEST(a_port_in_use_is_named_on_both_sides)
{
    JOB(2, find_the_port_taken, .bare = true, .network = "1+1");
}

static void join_without_a_secret(struct rank *self)
{
    CHECK_STATUS(covey_comm_from_address(FIRST, " ", self->rank, 2, NULL, &self->comm),
                 COVEY_ERR_ARGUMENT, "export COVEY_SECRET=");
}

TEST(a_job_without_a_secret_is_refused)
{
    JOB(2, join_without_a_secret, .bare = true, .network = "1+1");
}

/* ---- Ranks that disagree, or do not come. Twelve make the desk's tree two levels deep. ---- */

/* Gives the others time to be waiting in the tree. Those who come later are told by the desk. */
static void come_last(const struct rank *self, int rank)
{
    sleep_ms(self->rank == rank ? SCALED(500, 2000) : 0);
}

static void claim_a_taken_rank(struct rank *self)
{
    come_last(self, 11);
    CHECK_STATUS(join_as(self, self->rank == 11 ? 7 : self->rank, 12), COVEY_ERR_MISMATCH,
                 "duplicate rank", "to be rank 7");
}

static void claim_another_size(struct rank *self)
{
    come_last(self, 9);
    CHECK_STATUS(join_as(self, self->rank, self->rank == 9 ? 16 : 12), COVEY_ERR_MISMATCH,
                 "world sizes differ", "rank 9", "size 16", "rank 0 has size 12");
}

static void want_other_links(struct rank *self)
{
    come_last(self, 3);
    if (self->rank == 3)
        setenv("COVEY_LINKS", "tcp", 1);
    CHECK_STATUS(join_as(self, self->rank, 12), COVEY_ERR_MISMATCH, "COVEY_LINKS is",
                 "tcp on rank 3");
}

TEST(ranks_that_disagree_all_hear_of_it)
{
    JOB(12, claim_a_taken_rank, .bare = true, .network = "3+1+2");
    JOB(12, claim_another_size, .bare = true, .network = "3+1+2");
    JOB(12, want_other_links, .bare = true, .network = "3+1+2");
}

static void miss_two_ranks(struct rank *self)
{
    self->config.timeout_ms = self->rank == 11 ? SCALED(2000, 6000) : 60000;
    CHECK_STATUS(join_as(self, self->rank, 14), COVEY_ERR_TIMEOUT,
                 "rank 12, rank 13 have not arrived");
}

TEST(ranks_that_never_arrive_are_named_to_all)
{
    JOB(12, miss_two_ranks, .bare = true, .network = "3+1+2", .env = "COVEY_WARN_AFTER=1s");
    job_assert_logged("still waiting", "rank 13 have not arrived");
}

static void die_while_waiting(struct rank *self)
{
    int victim = *(const int *)self->argument;
    char name[16];
    snprintf(name, sizeof name, "rank %d ", victim);
    pid_t parent = getpid();
    if (self->rank == victim && fork() == 0) {
        while (getppid() == parent && !strstr(job_log(), "rank 12 has not arrived"))
            sleep_ms(10);
        if (getppid() == parent)
            kill(parent, SIGKILL);
        _exit(EXIT_SUCCESS);
    }
    CHECK_STATUS(join_as(self, self->rank, 13), COVEY_ERR_PEER_LOST, name, "has died");
}

TEST(a_death_while_waiting_ends_the_meeting_for_all)
{
    static const int victims[] = {0, 1, 11};
    for (size_t i = 0; i < COUNT_OF(victims); i++)
        JOB(12, die_while_waiting, &victims[i], .bare = true, .network = "3+1+2",
            .killed = 1ULL << victims[i],
            .env = SCALED("COVEY_WARN_AFTER=2s", "COVEY_WARN_AFTER=5s"));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strangers_harm_nobody_at_the_desk_or_at_a_ranks_port),
        cmocka_unit_test(a_wrong_secret_fails_at_once_and_the_job_goes_on),
        cmocka_unit_test(a_port_in_use_is_named_on_both_sides),
        cmocka_unit_test(a_job_without_a_secret_is_refused),
        cmocka_unit_test(ranks_that_disagree_all_hear_of_it),
        cmocka_unit_test(ranks_that_never_arrive_are_named_to_all),
        cmocka_unit_test(a_death_while_waiting_ends_the_meeting_for_all),
    };
    return JOB_MAIN(tests, argc, argv);
}
