/* The network's table, in each version, on host memory. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "chaos/leftovers.h"
#include "plugin/traffic.h"

#define RECEIVES 32 /* that NCCL may have under way */
#define TAG(slot) (100 - 7 * (slot))

static void check_properties(const struct net *net)
{
    CHECK_EQUAL(net_count(net), 1);
    struct nccl_properties_v12 is = net_describe(net, 0);
    CHECK(strcmp(is.name, job_network_has_machines() ? "covey-eth0+eth1" : "covey-lo") == 0 &&
          !is.pci_path);
    CHECK(is.pointers == NCCL_PTR_HOST && is.device_type == NCCL_DEVICE_HOST && is.mbit > 0);
    CHECK(is.most_grouped == 8 && is.parts.count == 1 && is.parts.devices[0] == 0);
    CHECK(is.most_message_bytes >= 1024 * MIB && is.most_collective_bytes >= 1024 * MIB);
    CHECK_EQUAL(is.most_multi_requests, net->version > 10);
    CHECK_EQUAL(is.rail, net->version > 11 ? -1 : 0);
}

/* On both sides of each length at which the way changes, and beyond the braid's window. */
static void move_every_size(const struct connection *connection)
{
    static const size_t sizes[] = {
        0,         1,      7 * KIB,    7 * KIB + 1, 32 * KIB, 32 * KIB + 1, 256 * KIB - 1,
        256 * KIB, 300001, 5 * MIB + 3};
    size_t room = 5 * MIB + 64;
    char *data = check_alloc(room);
    void *memory = connection_register(connection, data, room);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t bytes = sizes[i];
        check_note("version %d, %zu bytes", connection->net->version, bytes);
        memset(data, 0xee, bytes + 64 - 3);
        if (connection->sends)
            pattern_fill(data + 5, bytes, i);
        CHECK_EQUAL(
            connection_move(connection, data + 5, connection->sends ? bytes : bytes + i, memory),
            bytes);
        CHECK(pattern_holds(data + 5, bytes, i) && all_bytes_are(data, 5, 0xee) &&
              all_bytes_are(data + 5 + bytes, 32, 0xee));
    }
    CHECK_EQUAL(connection_move(connection, NULL, 0, NULL), 0);
    void *flush = &flush;
    if (!connection->sends)
        NCCL(connection->net->calls.iflush(connection->comm, 1, (void **)&data, &(int){8}, &memory,
                                           &flush));
    CHECK(connection->sends || !flush);
    NCCL(connection->net->calls.deregMr(connection->comm, memory));
    free(data);
}

enum { SLOT_BYTES = 40 * 1024 };

static size_t length_for(int receive, int slot)
{
    return ((size_t)receive * 8 + slot) * 163 % SLOT_BYTES;
}

/* All of one tag go before any of the next, as from ranks that share a connection, so most come
 * before their receive is the oldest. */
static void send_groups(const struct connection *connection, char (*data)[8][SLOT_BYTES],
                        void *memory)
{
    void *requests[RECEIVES][8];
    for (int slot = 7; slot >= 0; slot--)
        for (int receive = 0; receive < RECEIVES; receive++) {
            size_t bytes = length_for(receive, slot);
            if (slot > receive % 8)
                continue;
            pattern_fill(data[receive][slot], bytes, (uint64_t)receive * 8 + slot);
            NCCL(connection_post(connection, data[receive][slot], bytes, TAG(slot), memory,
                                 &requests[receive][slot]));
        }
    for (int receive = RECEIVES - 1; receive >= 0; receive--)
        for (int slot = 0; slot <= receive % 8; slot++)
            NCCL(connection_await(connection, requests[receive][slot], NULL));
}

static void receive_groups(const struct connection *connection, char (*data)[8][SLOT_BYTES],
                           void *memory)
{
    void *requests[RECEIVES] = {0}, *buffers[8], *memories[8];
    size_t rooms[8];
    int tags[8], moved[8];
    for (int receive = 0; receive < RECEIVES; receive++) {
        for (int slot = 0; slot < 8; slot++) {
            buffers[slot] = data[receive][slot];
            memories[slot] = memory;
            rooms[slot] = SLOT_BYTES;
            tags[slot] = TAG(slot);
        }
        for (; !requests[receive]; sched_yield())
            NCCL(connection->net->calls.irecv(connection->comm, receive % 8 + 1, buffers, rooms,
                                              tags, memories, NULL, &requests[receive]));
    }
    for (int receive = RECEIVES - 1; receive >= 0; receive--) {
        NCCL(connection_await(connection, requests[receive], moved));
        for (int slot = 0; slot <= receive % 8; slot++) {
            CHECK_EQUAL(moved[slot], length_for(receive, slot));
            CHECK(pattern_holds(data[receive][slot], length_for(receive, slot),
                                (uint64_t)receive * 8 + slot));
        }
    }
}

static void move_groups(const struct connection *connection)
{
    char(*data)[8][SLOT_BYTES] = check_alloc(RECEIVES * sizeof *data);
    void *memory = connection_register(connection, data, RECEIVES * sizeof *data);
    check_note("version %d, groups", connection->net->version);
    (connection->sends ? send_groups : receive_groups)(connection, data, memory);
    NCCL(connection->net->calls.deregMr(connection->comm, memory));
    free(data);
}

/* Receives are numbered from eight below the wrap, so each version's connection passes it. */
static void use_each_version(struct rank *self)
{
    struct holdings before = {0};
    for (int version = 12; version >= 10; version--) {
        struct net net = net_start(version);
        check_properties(&net);
        struct connection connection = connection_open(self, &net, 0);
        move_every_size(&connection);
        move_groups(&connection);
        connection_close(&connection);
        net_end(&net);
        if (version == 12) /* libfabric keeps some descriptors from its first use */
            before.descriptors = holdings_count().descriptors;
        holdings_check(&before);
    }
}

TEST(each_version_moves_every_size_and_groups)
{
    PLUGIN_JOB(.size = 2, .body = use_each_version);
    assert_link_logged();
}

static void reuse_a_listener(struct rank *self)
{
    struct net net = net_start(11);
    struct connection connection = {&net, self->rank == 0};
    handle_t own, all[2];
    void *listener, *offload = NULL;
    NCCL(net_listen(&net, 0, own, &listener));
    NCCL(net.calls.accept(listener, &connection.comm, &offload));
    CHECK(!connection.comm);
    handles_swap(self, own, all);
    for (uint64_t round = 0; round < 12; round++) {
        if (connection.sends)
            NCCL(net_insist(&net, 0, all[1], &connection.comm));
        for (; !connection.comm; sched_yield())
            NCCL(net.calls.accept(listener, &connection.comm, &offload));
        traffic_run(&connection, 3, 64 * KIB, round);
        connection_close(&connection);
        connection.comm = NULL;
    }
    NCCL(net.calls.closeListen(listener));
    net_end(&net);
}

TEST(a_listener_serves_one_connection_after_another)
{
    PLUGIN_JOB(.size = 2, .body = reuse_a_listener);
}

/* A call that waited for the frozen listener would never return to thaw it. */
static void call_a_frozen_listener(struct rank *self)
{
    struct net net = net_start(12);
    struct connection connection = {&net, self->rank == 0};
    handle_t own, all[2];
    pid_t peer = peer_pid(self);
    void *listener, *offload = NULL;
    NCCL(net_listen(&net, 0, own, &listener));
    handles_swap(self, own, all);
    if (connection.sends) {
        await_stop(peer);
        for (int i = 0; i < 50; i++, sleep_ms(1)) {
            NCCL(net_connect(&net, 0, all[1], &connection.comm));
            CHECK(!connection.comm);
        }
        kill(peer, SIGCONT);
        NCCL(net_insist(&net, 0, all[1], &connection.comm));
    } else {
        raise(SIGSTOP);
    }
    for (; !connection.comm; sched_yield())
        NCCL(net.calls.accept(listener, &connection.comm, &offload));
    traffic_run(&connection, 2, 64 * KIB, 1);
    connection_close(&connection);
    net_end(&net); /* which closes the listener */
}

TEST(connecting_never_blocks)
{
    PLUGIN_JOB(.size = 2, .body = call_a_frozen_listener);
}

/* Version 10 has one context, so the threads of a process share their rails. */
static void share_rails(struct rank *self)
{
    struct net net = {0};
    for (int turn = 0; turn < self->size; turn++, job_meet(self))
        if (turn == self->rank)
            net = net_start(10);
    struct connection connection = connection_open(self, &net, 0);
    traffic_run(&connection, SCALED(100, 30), 512 * KIB, (uint64_t)self->rank / 2);
    connection_close(&connection);
}

TEST(threads_share_a_device)
{
    PLUGIN_JOB(.size = 4, .threads = 4, .body = share_rails);
}

/* Requests of the first connection are still under way when its memory and its ends go. */
static void close_in_flight(struct rank *self)
{
    struct net net = net_start(12);
    struct connection bystander = connection_open(self, &net, 0);
    traffic_run(&bystander, 10, 512 * KIB, 0);
    job_meet(self);
    struct holdings before = holdings_count();
    for (uint64_t round = 0; round < 5; round++) {
        struct connection doomed = connection_open(self, &net, 0);
        char *data = check_alloc(RECEIVES * MIB);
        void *memory = connection_register(&doomed, data, RECEIVES * MIB), *request;
        for (size_t i = 0; i < RECEIVES; i++)
            NCCL(connection_post(&doomed, data + i * MIB, MIB, 0, memory, &request));
        if (round % 2)
            NCCL(net.calls.deregMr(doomed.comm, memory));
        connection_close(&doomed);
        free(data);
        traffic_run(&bystander, 10, 512 * KIB, round);
    }
    if (!job_network_has_ofi() &&
        !job_network_has_machines()) /* else rails come and go meanwhile */
        holdings_check(&before);
    job_meet(self);
    connection_close(&bystander);
    net_end(&net);
}

TEST(closing_with_requests_in_flight_harms_no_other_connection)
{
    PLUGIN_JOB(.size = 2, .body = close_in_flight);
}

/* More connections than porters, one of which stands idle long enough to lose its own. */
static void send_on_three(struct rank *self)
{
    struct net net = net_start(12);
    struct connection connections[3];
    for (size_t i = 0; i < COUNT_OF(connections); i++)
        connections[i] = connection_open(self, &net, 0);
    for (uint64_t round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT_OF(connections); i++)
            traffic_run(&connections[(i + 2 * round) % 3], 60, 4 * MIB, round);
        sleep_ms(round ? 0 : 1200);
    }
    for (size_t i = 0; i < COUNT_OF(connections); i++)
        connection_close(&connections[i]);
    net_end(&net);
}

TEST(porters_keep_the_order_and_let_go_of_buffers)
{
    PLUGIN_JOB(.size = 2, .body = send_on_three, .network = "shm",
               .env = "COVEY_THREADS=3 NCCL_DEBUG=INFO");
    job_assert_logged("writes long sends", "up to 2 threads");
    PLUGIN_JOB(.size = 2, .body = close_in_flight, .network = "shm",
               .env = "COVEY_THREADS=3 NCCL_DEBUG=INFO");
    job_assert_logged("writes long sends", "up to 2 threads");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_version_moves_every_size_and_groups),
        cmocka_unit_test(a_listener_serves_one_connection_after_another),
        cmocka_unit_test(connecting_never_blocks),
        cmocka_unit_test(threads_share_a_device),
        cmocka_unit_test(closing_with_requests_in_flight_harms_no_other_connection),
        cmocka_unit_test(porters_keep_the_order_and_let_go_of_buffers),
    };
    return PLUGIN_MAIN(tests, argc, argv);
}
