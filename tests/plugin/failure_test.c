/* Bad handles, bad calls, failed starts and lost peers. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugin/traffic.h"

static struct net start_as_a_rank(const struct rank *self)
{
    char rank[16];
    snprintf(rank, sizeof rank, "%d", self->rank);
    setenv("RANK", rank, 1);
    return net_start(12);
}

static void refuse_handles(UNUSED struct rank *self)
{
    struct net net = net_start(12), other;
    handle_t good, bad;
    void *listener, *keeper, *comm;
    NCCL(net_listen(&net, 0, good, &keeper));
    NCCL(net_listen(&net, 0, good, &listener));
    for (uint64_t seed = 0; seed < 4; seed++) {
        pattern_fill(memset(bad, 0, sizeof bad), sizeof bad * (seed > 0), seed);
        CHECK_EQUAL(net_connect(&net, 0, bad, &comm), ncclInvalidArgument);
    }
    for (size_t at = 0; at < sizeof bad - 8; at++) { /* the last word is the caller's own */
        ((char *)memcpy(bad, good, sizeof bad))[at] ^= 4;
        CHECK_EQUAL(net_connect(&net, 0, bad, &comm), ncclInvalidArgument);
    }
    CHECK_EQUAL(net_connect(&net, 0, NULL, &comm), ncclInvalidArgument);
    CHECK_EQUAL(net_connect(&net, 1, good, &comm), ncclInvalidArgument);
    CHECK_EQUAL(net_listen(&net, -1, bad, &comm), ncclInvalidArgument);
    NCCL(net_try(12, COMM_ID + 1, &other));
    CHECK_EQUAL(net_connect(&other, 0, good, &comm), ncclInvalidArgument);
    net_end(&other);
    NCCL(net.calls.closeListen(listener));
    CHECK_EQUAL(net_insist(&net, 0, good, &comm), ncclRemoteError);
    CHECK(!comm);
    net_end(&net);
}

TEST(a_handle_that_is_garbage_foreign_or_stale_is_refused)
{
    PLUGIN_JOB(.size = 1, .body = refuse_handles);
    job_assert_logged("WARN", "handle is not one of Covey's");
    job_assert_logged("WARN", "handle is damaged");
    job_assert_logged("WARN", "plugin speaks version");
    job_assert_logged("is from another job", "0xc0ffef");
    job_assert_logged("WARN", "there is no network device 1");
    job_assert_logged("WARN", "no longer listens");
}

struct difference {
    const char *variable, *values[2];
    ncclResult_t result;
};

static void differ(struct rank *self)
{
    const struct difference *difference = self->argument;
    handle_t own, all[2];
    void *listener, *comm;
    setenv(difference->variable, difference->values[self->rank], 1);
    struct net net = start_as_a_rank(self);
    NCCL(net_listen(&net, 0, own, &listener));
    handles_swap(self, own, all);
    if (self->rank == 0)
        CHECK_EQUAL(net_insist(&net, 0, all[1], &comm), difference->result);
    job_meet(self);
    net_end(&net);
}

TEST(another_secret_is_refused)
{
    PLUGIN_JOB(.size = 2, .body = differ,
               .argument =
                   &(struct difference){"COVEY_SECRET",
                                        {"one secret of some length", "another secret, as long"},
                                        ncclRemoteError});
    job_assert_logged("WARN", "the handle is from another job, or COVEY_SECRET differs");
}

TEST(ranks_that_would_tune_differently_do_not_connect)
{
    PLUGIN_JOB(.size = 2, .body = differ, .env = "COVEY_NET_LATENCY=5us",
               .argument = &(struct difference){
                   "COVEY_NET_BANDWIDTH", {"100Gbit", "50Gbit"}, ncclInvalidUsage});
    job_assert_logged("tunes with 5 us and 100 Gbit/s, but rank 1", "with 5 us and 50 Gbit/s");
}

TEST(ranks_on_different_links_do_not_connect)
{
    PLUGIN_JOB(.size = 2, .body = differ, .network = "ofi",
               .argument = &(struct difference){"COVEY_LINKS", {"tcp", "ofi"}, ncclInvalidUsage});
    job_assert_logged("uses TCP, but rank 1", "set COVEY_LINKS");
}

static void fail_to_start(UNUSED struct rank *self)
{
    static const char *const settings[][2] = {
        {"NCCL_SOCKET_IFNAME", "=nowhere0"}, {"COVEY_RAILS", "many"}, {"COVEY_LINKS", "shm"}};
    struct net net;
    unsetenv("NCCL_DEBUG");
    unsetenv("COVEY_IFNAME");
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        setenv(settings[i][0], settings[i][1], 1);
        CHECK(net_try(10 + (int)i, COMM_ID, &net) != ncclSuccess);
        unsetenv(settings[i][0]);
    }
    setenv("COVEY_IFNAME", "lo", 1);
    net = net_start(12);
    CHECK_EQUAL(net_count(&net), 1);
    net_end(&net);
}

TEST(a_failed_start_says_why_whatever_nccl_logs)
{
    PLUGIN_JOB(.size = 1, .body = fail_to_start, .network = "shm");
    job_assert_logged("WARN NET/Covey: the network does not start", "nowhere0");
    job_assert_logged("WARN NET/Covey: the network does not start", "COVEY_RAILS");
    assert_non_null(
        strstr(job_log(), "\nNET/Covey: the network does not start: COVEY_LINKS is shm"));
}

static void call_badly(struct rank *self)
{
    struct net net = start_as_a_rank(self);
    struct connection connection = connection_open(self, &net, 0);
    static char data[4096];
    void *memory = connection_register(&connection, data, 2048), *request;
    CHECK_EQUAL(net.calls.regMr(connection.comm, data, 8, 9, &request), ncclInvalidArgument);
    CHECK_EQUAL(net.calls.regMr(connection.comm, NULL, 8, NCCL_PTR_HOST, &request),
                ncclInvalidArgument);
    CHECK_EQUAL(connection_post(&connection, data + 2048, 8, 0, memory, &request),
                ncclInvalidArgument);
    CHECK_EQUAL(connection_post(&connection, data, 8, 0, NULL, &request), ncclInvalidArgument);
    CHECK_EQUAL(net.calls.isend(connection.comm, data, 2049, 0, memory, NULL, &request),
                ncclInvalidArgument);
    CHECK_EQUAL(net.calls.irecv(connection.comm, 9, NULL, NULL, NULL, NULL, NULL, &request),
                ncclInvalidArgument);
    CHECK_EQUAL(net.calls.regMr(connection.comm, data, 8, NCCL_PTR_CUDA, &request),
                ncclInvalidUsage);
    traffic_run(&connection, 2, 4 * KIB, 0);

    memset(data, self->rank, sizeof data);
    ncclResult_t result = connection_try(&connection, data, connection.sends ? 1001 : 1000, memory);
    while (connection.sends && result == ncclSuccess) /* the kernel has taken it */
        result = connection_try(&connection, data, 8, memory);
    CHECK(result == ncclInvalidUsage || result == ncclRemoteError);
    CHECK(all_bytes_are(data, sizeof data, self->rank));
    connection_close(&connection);
    net_end(&net);
}

TEST(bad_calls_change_nothing_and_a_send_that_is_too_long_fails_both_ends)
{
    PLUGIN_JOB(.size = 2, .body = call_badly);
    job_assert_logged("has given up the connection: rank 0", "sends 1001 bytes, but rank 1");
}

struct loss {
    int victim, signal;
};

/* The victim has a receive or a long send under way, and so has the other. */
static void lose_a_peer(struct rank *self)
{
    const struct loss *loss = self->argument;
    struct net net = start_as_a_rank(self);
    struct connection connection = connection_open(self, &net, 0);
    pid_t peer = peer_pid(self);
    char *data = check_alloc(64 * MIB);
    void *memory = connection_register(&connection, data, 64 * MIB), *request;
    traffic_run(&connection, 2, 64 * KIB, 0);
    NCCL(connection_post(&connection, data, 64 * MIB, 0, memory, &request));
    job_meet(self);
    if (self->rank == loss->victim)
        raise(loss->signal);
    await_stop(peer); /* no more than a window of the send has gone by then */
    CHECK_EQUAL(connection_await(&connection, request, NULL), ncclRemoteError);
    CHECK_EQUAL(connection_try(&connection, data, 8, memory), ncclRemoteError);
    if (loss->signal == SIGSTOP)
        kill(peer, SIGKILL);
    connection_close(&connection);
    net_end(&net);
    free(data);
}

TEST(a_dead_peer_fails_its_requests_and_is_named)
{
    for (int victim = 0; victim < 2; victim++) {
        PLUGIN_JOB(.size = 2, .body = lose_a_peer, .argument = &(struct loss){victim, SIGKILL},
                   .killed = 1U << victim);
        job_assert_logged(victim ? "WARN NET/Covey: rank 1 (pid" : "WARN NET/Covey: rank 0 (pid",
                          "has died");
    }
}

TEST(a_frozen_peer_is_named_after_the_silence)
{
    PLUGIN_JOB(.size = 2, .body = lose_a_peer, .argument = &(struct loss){1, SIGSTOP}, .killed = 2,
               .env = "COVEY_SILENCE=1500ms");
    job_assert_logged("WARN NET/Covey: rank 1 (pid", "has been silent for 1.5 s");
}

TEST(a_porter_gives_up_on_a_dead_or_frozen_peer)
{
    for (int is_frozen = 0; is_frozen < 2; is_frozen++) {
        PLUGIN_JOB(.size = 2, .body = lose_a_peer,
                   .argument = &(struct loss){1, is_frozen ? SIGSTOP : SIGKILL}, .killed = 2,
                   .network = "shm", .env = "COVEY_SILENCE=1500ms COVEY_THREADS=2 NCCL_DEBUG=INFO");
        job_assert_logged("rank 0 (pid", "writes long sends");
        job_assert_logged("WARN NET/Covey: rank 1 (pid", is_frozen ? "silent" : "has died");
    }
}

/* Each connection has an offer that will never be acknowledged. */
static void close_on_a_frozen_peer(struct rank *self)
{
    struct net net = start_as_a_rank(self);
    struct connection connections[24];
    pid_t peer = peer_pid(self);
    void *request;
    for (size_t i = 0; i < COUNT_OF(connections); i++) {
        connections[i] = connection_open(self, &net, 0);
        connection_move(&connections[i], NULL, 0, NULL);
    }
    job_meet(self);
    if (self->rank == 0)
        raise(SIGSTOP);
    await_stop(peer);
    for (size_t i = 0; i < COUNT_OF(connections); i++)
        NCCL(connection_post(&connections[i], NULL, 0, 0, NULL, &request));
    for (size_t i = 0; i < COUNT_OF(connections); i++)
        connection_close(&connections[i]);
    net_end(&net);
    kill(peer, SIGKILL);
}

/* A wait for each would outlast the job's timeout. */
TEST(closing_waits_for_a_frozen_peer_only_once)
{
    PLUGIN_JOB(.size = 2, .body = close_on_a_frozen_peer, .killed = 1, .hard_timeout_s = 40);
}

static void come_late(struct rank *self)
{
    struct net net = start_as_a_rank(self);
    struct connection connection = connection_open(self, &net, 0);
    if (connection.sends)
        sleep_ms(2000);
    traffic_run(&connection, 1, 4 * KIB, 0);
    connection_close(&connection);
    net_end(&net);
}

TEST(a_peer_that_lives_may_be_later_than_the_silence)
{
    PLUGIN_JOB(.size = 2, .body = come_late, .env = "COVEY_SILENCE=1500ms");
    job_assert_not_logged("WARN");
}

static void exit_at_once(struct rank *self)
{
    static struct net net;
    static struct connection connection;
    static char data[4096];
    static void *memory;
    net = start_as_a_rank(self);
    connection = connection_open(self, &net, 0);
    memory = connection_register(&connection, data, sizeof data);
    pattern_fill(data, connection.sends ? sizeof data : 0, 5);
    connection_move(&connection, data, sizeof data, memory);
    if (connection.sends)
        exit(0);
    CHECK(pattern_holds(data, sizeof data, 5));
    CHECK_EQUAL(connection_try(&connection, data, 8, memory), ncclRemoteError);
    connection_close(&connection);
    net_end(&net);
}

TEST(what_a_process_has_sent_outlives_its_exit)
{
    PLUGIN_JOB(.size = 2, .body = exit_at_once);
    job_assert_logged("rank 0 (pid", "has closed the connection");
}

/* The sender's kernel still has most of the message when the control connection ends. */
static void die_ahead_of_the_wire(struct rank *self)
{
    enum { BYTES = 48 * 1024 };
    static char data[BYTES];
    network_shape_rail(0, 1);
    struct net net = start_as_a_rank(self);
    struct connection connection = connection_open(self, &net, 0);
    void *memory = connection_register(&connection, data, BYTES);
    for (uint64_t seed = 0; seed < 3; seed++) {
        pattern_fill(data, connection.sends ? BYTES : 0, seed);
        connection_move(&connection, data, BYTES, memory);
        CHECK(pattern_holds(data, BYTES, seed));
    }
    if (connection.sends)
        raise(SIGKILL);
    CHECK_EQUAL(connection_try(&connection, data, 8, memory), ncclRemoteError);
    connection_close(&connection);
    net_end(&net);
}

TEST(a_plain_socket_delivers_what_a_dead_process_has_sent)
{
    PLUGIN_JOB(.size = 2, .body = die_ahead_of_the_wire, .network = "1+1", .killed = 1);
    job_assert_logged("rank 0 (pid", "has died");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_handle_that_is_garbage_foreign_or_stale_is_refused),
        cmocka_unit_test(another_secret_is_refused),
        cmocka_unit_test(ranks_that_would_tune_differently_do_not_connect),
        cmocka_unit_test(ranks_on_different_links_do_not_connect),
        cmocka_unit_test(a_failed_start_says_why_whatever_nccl_logs),
        cmocka_unit_test(bad_calls_change_nothing_and_a_send_that_is_too_long_fails_both_ends),
        cmocka_unit_test(a_dead_peer_fails_its_requests_and_is_named),
        cmocka_unit_test(a_frozen_peer_is_named_after_the_silence),
        cmocka_unit_test(a_porter_gives_up_on_a_dead_or_frozen_peer),
        cmocka_unit_test(closing_waits_for_a_frozen_peer_only_once),
        cmocka_unit_test(a_peer_that_lives_may_be_later_than_the_silence),
        cmocka_unit_test(what_a_process_has_sent_outlives_its_exit),
        cmocka_unit_test(a_plain_socket_delivers_what_a_dead_process_has_sent),
    };
    return PLUGIN_MAIN(tests, argc, argv);
}
