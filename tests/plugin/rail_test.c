/* Devices of several NICs, between machines, and what they outlive. */
#include <linux/tcp.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "plugin/crew.h"
#include "plugin/traffic.h"
#include "support/threads.h"

#define TWO_RAILS job_network_with("1+1 rails=2")

static int fuse_both(const struct net *net)
{
    int device, again;
    CHECK_EQUAL(net_count(net), 2);
    NCCL(net_fuse(net, 1, (int[]){1}, &device));
    CHECK_EQUAL(device, 1);
    CHECK_EQUAL(net_fuse(net, 2, (int[]){0, 0}, &device), ncclInvalidArgument);
    CHECK_EQUAL(net_fuse(net, 2, (int[]){0, 2}, &device), ncclInvalidArgument);
    CHECK_EQUAL(net_fuse(net, 0, NULL, &device), ncclInvalidArgument);
    NCCL(net_fuse(net, 2, (int[]){0, 1}, &device));
    NCCL(net_fuse(net, 2, (int[]){0, 1}, &again));
    CHECK(device == 2 && again == 2 && net_count(net) == 3);
    struct nccl_properties_v12 first = net_describe(net, 0), second = net_describe(net, 1),
                               both = net_describe(net, 2);
    CHECK(first.guid != second.guid && both.mbit == first.mbit + second.mbit);
    char name[64];
    snprintf(name, sizeof name, "%s+%s", first.name, second.name + strlen("covey-"));
    CHECK(strcmp(both.name, name) == 0 && strstr(name, "eth0") && strstr(name, "eth1"));
    CHECK(both.parts.count == 2 && both.parts.devices[0] == 0 && both.parts.devices[1] == 1);
    return device;
}

struct counts {
    uint64_t bytes[2];
};

static struct counts count_since(struct counts before)
{
    return (struct counts){{network_bytes_sent("eth0") - before.bytes[0],
                            network_bytes_sent("eth1") - before.bytes[1]}};
}

/* The rails are shaped, lest a core's speed decide between them. */
static void fuse_and_spread(struct rank *self)
{
    for (int rail = 0; rail < 2; rail++)
        network_shape_rail(rail, 400);
    for (int version = 12; version >= 10; version--) {
        struct net net = net_start(version);
        int device = fuse_both(&net);
        struct connection connection = connection_open(self, &net, device);
        struct counts sent = count_since((struct counts){0});
        traffic_run(&connection, 40, MIB, 1);
        sent = count_since(sent);
        CHECK(!connection.sends || (sent.bytes[0] > 512 * KIB && sent.bytes[1] > 512 * KIB));
        connection_close(&connection);
        if (version == 12) {
            struct crew crew = crew_start(self, 14, device);
            sent = count_since((struct counts){0});
            crew_pass_round(self, &crew, 20, 4 * MIB);
            sent = count_since(sent);
            CHECK(sent.bytes[0] > 512 * KIB && sent.bytes[1] > 512 * KIB);
            crew_end(&crew);
        }
        net_end(&net);
    }
}

TEST(a_fused_device_uses_all_its_nics)
{
    PLUGIN_JOB(.size = 2, .body = fuse_and_spread, .network = TWO_RAILS,
               .env = WITH_RMA "COVEY_RAILS=1");
    assert_link_logged();
}

static void use_one_of_two(struct rank *self)
{
    struct net net = net_start(12);
    for (int device = 0; device < 2; device++) {
        int rail = strstr(net_describe(&net, device).name, "eth1") != NULL;
        struct connection connection = connection_open(self, &net, device);
        struct counts sent = count_since((struct counts){0});
        traffic_run(&connection, 40, MIB, 1);
        job_meet(self);
        sent = count_since(sent);
        check_note("%zu bytes on its rail, and %zu on the other", (size_t)sent.bytes[rail],
                   (size_t)sent.bytes[!rail]);
        CHECK(!connection.sends || (sent.bytes[rail] > MIB && sent.bytes[!rail] < 64 * KIB));
        connection_close(&connection);
    }
    net_end(&net);
}

TEST(a_device_keeps_to_its_own_nic)
{
    PLUGIN_JOB(.size = 2, .body = use_one_of_two, .network = TWO_RAILS, .env = "COVEY_RAILS=1");
}

static void *cut_soon(void *rail)
{
    sleep_ms(30);
    network_cut_rail(1, *(int *)rail);
    return NULL;
}

/* Each rail in turn, so once it is that of the control connection. */
static void lose_a_rail(struct rank *self)
{
    struct net net = net_start(12);
    CHECK_EQUAL(net_count(&net), 1);
    for (int rail = 0; rail < 2; rail++)
        network_shape_rail(rail, 400);
    for (int rail = 0; rail < 2; rail++) {
        struct connection connection = connection_open(self, &net, 0);
        struct crew crew = crew_start(self, 15, 0);
        pthread_t cutter = 0;
        traffic_run(&connection, 10, MIB, 1);
        crew_pass_round(self, &crew, 3, MIB);
        if (self->rank == 1)
            cutter = start_thread(cut_soon, &rail);
        traffic_run(&connection, 80, MIB, 2);
        if (self->rank == 1)
            pthread_join(cutter, NULL);
        crew_pass_round(self, &crew, 10, 2 * MIB);
        if (self->rank == 1)
            network_heal_rail(1, rail);
        crew_end(&crew);
        connection_close(&connection);
    }
    net_end(&net);
}

TEST(a_cut_rail_costs_no_bit)
{
    PLUGIN_JOB(.size = 2, .body = lose_a_rail,
               .network = job_network_with("1+1 rails=2 hasty fallback"), .env = WITH_RMA);
    job_assert_logged("rail eth0 to", "is dropped");
    job_assert_logged("rail eth1 to", "is dropped");
}

/* It is the one connection of this process that has carried next to nothing. */
static void reset_control_connection(void)
{
    enum { ESTABLISHED = 1, MOST_DESCRIPTORS = 256 };
    int found = 0, control = -1;
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) {
        struct tcp_info info = {0};
        if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
            info.tcpi_state == ESTABLISHED && info.tcpi_bytes_acked < 16 * KIB) {
            control = fd;
            found++;
        }
    }
    CHECK_EQUAL(found, 1);
    network_reset_connection(control);
}

/* The sender is late by more than the second in which a reset may be taken for a death. */
static void lose_control(struct rank *self)
{
    struct net net = net_start(12);
    struct connection connection = connection_open(self, &net, 0);
    char byte;
    void *memory = connection_register(&connection, &byte, 1);
    for (int rail = 0; rail < 2; rail++)
        network_shape_rail(rail, 400);
    traffic_run(&connection, 60, MIB, 1);
    if (connection.sends) {
        reset_control_connection();
        sleep_ms(1500);
    }
    traffic_run(&connection, 20, MIB, 2);
    job_meet(self);
    if (connection.sends)
        raise(SIGKILL);
    CHECK_EQUAL(connection_try(&connection, &byte, 1, memory), ncclRemoteError);
    connection_close(&connection);
    net_end(&net);
}

TEST(a_connection_outlives_a_reset_and_then_tells_a_death_by_silence)
{
    PLUGIN_JOB(.size = 2, .body = lose_control, .network = "1+1 rails=2", .killed = 1,
               .env = SCALED("COVEY_SILENCE=2s", "COVEY_SILENCE=4s"));
    job_assert_logged("has been silent for", "");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fused_device_uses_all_its_nics),
        cmocka_unit_test(a_device_keeps_to_its_own_nic),
        cmocka_unit_test(a_cut_rail_costs_no_bit),
        cmocka_unit_test(a_connection_outlives_a_reset_and_then_tells_a_death_by_silence),
    };
    return PLUGIN_MAIN(tests, argc, argv);
}
