/* Jobs across machines: finding the right interface, ports, ids and splits. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/trial.h"

#define FIRST NETWORK_IPV4 "1:29500"

static covey_status join_at(struct rank *self, const char *address)
{
    return covey_comm_from_address(address, "sesame", self->rank, self->size, &self->config,
                                   &self->comm);
}

static void exercise(covey_comm *comm)
{
    RUN(comm, DO_ALLREDUCE, .count = 100000);
    RUN(comm, DO_ALLTOALL, .count = 5);
}

/* ---- Interfaces ---- */

static void join_with_rank_0_last(struct rank *self)
{
    sleep_ms(self->rank == 0 ? 100 : 0);
    CHECK_OK(join_at(self, self->argument));
    exercise(self->comm);
}

TEST(ranks_meet_at_an_ipv4_or_an_ipv6_address)
{
    JOB(6, join_with_rank_0_last, FIRST, .bare = true, .network = "3+1+2",
        .env = "COVEY_DEBUG=info");
    job_assert_logged("links shm and tcp", "3 hosts");
    JOB(4, join_with_rank_0_last, "[" NETWORK_IPV6 "1]:29500", .bare = true,
        .network = "ABAB ipv6");
}

/* What Debian, Docker and a spare NIC leave on a machine. The first address of eth0 is one for
 * which the others have a route, and a neighbour that never answers. */
static void furnish_badly(int machine)
{
    char name[16], hosts[128];
    snprintf(name, sizeof name, "node%d", machine);
    snprintf(hosts, sizeof hosts, "127.0.1.1 %s\n%s", name,
             machine ? NETWORK_IPV4 "1 node0\n" : "");
    network_name_host(name, hosts);
    network_ip("link add docker0 up type veth peer name inside\n"
               "link set inside up\n"
               "address add 172.17.0.1/16 dev docker0\n"
               "link add spare type bridge\n"
               "address add 10.9.0.%d/24 dev spare\n"
               "address flush dev eth0\n"
               "address add 10.8.0.%d/24 dev eth0\n"
               "address add " NETWORK_IPV4 "%d/24 dev eth0\n",
               machine + 1, machine + 1, machine + 1);
    for (int other = 0; other < 3; other++)
        network_ip("neighbour add 10.8.0.%d lladdr 02:00:00:00:00:99 dev eth0\n", other + 1);
}

static void only_exercise(struct rank *self)
{
    exercise(self->comm);
}

TEST(misleading_names_and_interfaces_do_not_matter)
{
    JOB(6, join_with_rank_0_last, "node0:29500", .bare = true, .network = "3+1+2",
        .furnish = furnish_badly);
    JOB(6, only_exercise, .network = "interleaved", .furnish = furnish_badly);
}

TEST(interfaces_can_be_named_as_for_nccl)
{
    const char *settings[] = {"COVEY_IFNAME=eth", "COVEY_IFNAME==eth0,ib0",
                              "COVEY_IFNAME=^docker,lo"};
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        JOB(2, only_exercise, .network = "1+1", .furnish = furnish_badly, .env = settings[i]);
}

static void join_by_docker(struct rank *self)
{
    CHECK_STATUS(join_at(self, "node0:29500"), COVEY_ERR_PEER_LOST, "cannot be reached from rank",
                 "tried 172.17.0.1:", "also this machine's address", "COVEY_IFNAME");
}

static void join_by_nothing(struct rank *self)
{
    CHECK_STATUS(join_at(self, FIRST), COVEY_ERR_ARGUMENT, "COVEY_IFNAME", "eth0", "spare (down)");
}

TEST(a_choice_of_interfaces_that_cannot_work_is_explained)
{
    JOB(2, join_by_docker, .bare = true, .network = "1+1", .furnish = furnish_badly,
        .env = "COVEY_IFNAME=docker0");
    JOB(2, join_by_nothing, .bare = true, .network = "1+1", .furnish = furnish_badly,
        .env = "COVEY_IFNAME==spare,eth");
}

static void join_in_vain(struct rank *self)
{
    if (self->rank == 0)
        return;
    self->config.timeout_ms = 1000;
    CHECK_STATUS(join_at(self, "10.8.0.1:29500"), COVEY_ERR_TIMEOUT, "rank 0",
                 "tried 10.8.0.1:29500 (no answer)");
    CHECK_STATUS(join_at(self, FIRST), COVEY_ERR_TIMEOUT, "rank 0",
                 "tried " FIRST " (Connection refused)");
    CHECK_STATUS(join_at(self, "localhost:29500"), COVEY_ERR_TIMEOUT, "a loopback address keeps");
    CHECK_STATUS(join_at(self, "nod0.invalid:29500"), COVEY_ERR_TIMEOUT,
                 "cannot resolve the host \"nod0.invalid\"");
    setenv("COVEY_LINKS", "shm", 1);
    CHECK_STATUS(join_at(self, FIRST), COVEY_ERR_TIMEOUT, "COVEY_LINKS=shm keeps");
}

TEST(when_nothing_answers_the_error_lists_what_was_tried)
{
    JOB(2, join_in_vain, .bare = true, .network = "1+1", .furnish = furnish_badly);
}

static void join_as_rank_0(struct rank *self)
{
    self->config.timeout_ms = 1000;
    CHECK_STATUS(covey_comm_from_address(FIRST, "sesame", 0, 2, &self->config, &self->comm),
                 COVEY_ERR_TIMEOUT);
    CHECK_EQUAL(strstr(covey_last_error(), "no other process is rank 0") != NULL, self->machine);
}

TEST(a_rank_0_on_the_wrong_machine_is_told_so)
{
    JOB(2, join_as_rank_0, .bare = true, .network = "1+1");
}

static void join_before_the_interface_is_up(struct rank *self)
{
    pid_t administrator = -1;
    if (self->rank == 1) {
        network_ip("address flush dev eth0");
        if ((administrator = fork()) == 0) {
            sleep_ms(500);
            network_ip("address add " NETWORK_IPV4 "2/24 dev eth0");
            _exit(EXIT_SUCCESS);
        }
    }
    CHECK_OK(join_at(self, FIRST));
    exercise(self->comm);
    CHECK(self->rank == 0 || waitpid(administrator, NULL, 0) > 0);
}

TEST(an_interface_may_come_up_while_a_rank_waits)
{
    JOB(2, join_before_the_interface_is_up, .bare = true, .network = "1+1",
        .furnish = furnish_badly);
}

/* This mode keeps eth0 as it is just after its carrier has come: working, but not yet "running". */
static void furnish_with_a_fresh_link(UNUSED int machine)
{
    network_ip("link set eth0 down\nlink set eth0 mode dormant\nlink set eth0 up\n");
}

TEST(an_interface_counts_as_soon_as_it_has_a_carrier)
{
    JOB(2, join_with_rank_0_last, FIRST, .bare = true, .network = "1+1",
        .furnish = furnish_with_a_fresh_link);
}

static void die_behind_a_dead_address(struct rank *self)
{
    job_meet(self);
    if (self->rank == *(const int *)self->argument)
        raise(SIGKILL);
    CHECK_STATUS(covey_barrier(self->comm, COVEY_OPTS(.timeout_ms = 15000)), COVEY_ERR_PEER_LOST,
                 "has died");
}

TEST(an_address_that_never_answers_does_not_hide_a_death)
{
    for (int victim = 0; victim < 2; victim++)
        JOB(2, die_behind_a_dead_address, &victim, .network = "1+1", .furnish = furnish_badly,
            .killed = 1U << victim);
}

/* ---- Ports ---- */

static void check_port(UNUSED int socket, int port)
{
    CHECK(port >= 5000 && port <= 5001);
}

static void check_kept_alive(int socket, UNUSED int port)
{
    int probes = 0;
    getsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &probes, &(socklen_t){sizeof probes});
    CHECK(probes);
}

static void look_at_connections(struct rank *self)
{
    exercise(self->comm);
    CHECK(network_each_socket(false, check_kept_alive) >= 2);
    job_meet(self);
}

TEST(idle_connections_are_kept_alive)
{
    JOB(2, look_at_connections, .network = "1+1");
}

static void join_within_ports(struct rank *self)
{
    covey_comm *child;
    setenv("COVEY_PORTS", " 5000 - 5001", 1);
    CHECK_OK(join_at(self, FIRST));
    exercise(self->comm);
    CHECK_EQUAL(network_each_socket(true, check_port), 1);
    CHECK_STATUS(covey_comm_split(self->comm, 0, 0, NULL, &child), COVEY_ERR_SYSTEM, "COVEY_PORTS",
                 "5000 to 5001");
    exercise(self->comm);
}

static void join_without_ports(struct rank *self)
{
    setenv("COVEY_PORTS", "5000", 1);
    CHECK_STATUS(join_at(self, FIRST), COVEY_ERR_SYSTEM, "every port of COVEY_PORTS", "rank ");
}

TEST(ranks_listen_only_within_the_range_of_ports)
{
    JOB(4, join_within_ports, .bare = true, .network = "2+2");
    JOB(3, join_without_ports, .bare = true, .network = "2+1");
}

/* The first machine's calls to the ranks' port go nowhere. */
static void furnish_with_a_one_way_firewall(int machine)
{
    if (machine == 0)
        network_ip("neighbour add " NETWORK_IPV4 "99 lladdr 02:00:00:00:00:99 dev eth0\n"
                   "route add default via " NETWORK_IPV4 "99 table 7\n"
                   "rule add ipproto 6 dport 5000 table 7\n");
}

static void join_on_one_port(struct rank *self)
{
    setenv("COVEY_PORTS", "5000", 1);
    CHECK_OK(join_at(self, FIRST));
    exercise(self->comm);
}

TEST(a_call_that_gets_nowhere_does_not_block_the_one_that_comes_back)
{
    JOB(2, join_on_one_port, .bare = true, .network = "1+1",
        .furnish = furnish_with_a_one_way_firewall);
}

/* Process 0 waits for its own job, on the machine where rank 1 of another job starts. */
static void share_a_port_number(struct rank *self)
{
    covey_comm *other;
    if (self->rank > 0) {
        sleep_ms(500);
        CHECK_OK(covey_comm_from_address(NETWORK_IPV4 "2:29500", "other", 2 - self->rank, 2, NULL,
                                         &other));
        exercise(other);
        CHECK_OK(covey_comm_destroy(other));
    }
    if (self->rank < 2)
        CHECK_OK(
            covey_comm_from_address(self->argument, "sesame", self->rank, 2, NULL, &self->comm));
}

TEST(jobs_that_meet_on_different_machines_may_use_the_same_port)
{
    JOB(3, share_a_port_number, FIRST, .bare = true, .network = "2+1");
    JOB(3, share_a_port_number, "localhost:29500", .bare = true, .network = "2+1");
}

static void make_an_id_on_loopback(UNUSED struct rank *self)
{
    covey_id id;
    network_ip("address add 10.255.255.254/32 dev lo");
    setenv("COVEY_IFNAME", "lo", 1);
    CHECK_OK(covey_id_make(&id));
    CHECK_EQUAL(network_each_socket(true, NULL), 0);
}

TEST(naming_loopback_keeps_a_job_off_the_network_whatever_its_addresses)
{
    JOB(1, make_an_id_on_loopback, .bare = true, .network = "A");
}

static void check_no_socket(struct rank *self)
{
    CHECK_OK(join_at(self, FIRST));
    exercise(self->comm);
    CHECK_EQUAL(network_each_socket(true, NULL) + network_each_socket(false, NULL), 0);
}

TEST(ranks_that_turn_out_to_share_a_machine_keep_no_socket)
{
    JOB(5, check_no_socket, .bare = true, .network = "AAAAA");
}

/* The root is done first, so it leaves, and calls again, while the others are still reading. */
static void come_and_go(struct rank *self)
{
    for (int round = 0; round < SCALED(40, 10); round++) {
        CHECK_OK(join_at(self, FIRST));
        RUN(self->comm, round % 3 ? DO_BROADCAST : DO_SCATTER, .count = 100,
            .root = round % self->size);
        job_leave(self);
    }
    CHECK_EQUAL(network_each_socket(true, NULL) + network_each_socket(false, NULL), 0);
}

TEST(one_address_serves_one_communicator_after_another)
{
    JOB(7, come_and_go, .bare = true, .network = "interleaved");
}

/* ---- Ids and splits ---- */

static void use_id_again(struct rank *self)
{
    covey_comm *second;
    CHECK_STATUS(covey_comm_from_id(&self->id, self->rank, self->size, NULL, &second),
                 COVEY_ERR_PEER_LOST, "an id makes only one communicator");
}

TEST(an_id_that_has_been_used_says_so)
{
    JOB(2, use_id_again, .network = "1+1");
}

static void split_both_ways(struct rank *self)
{
    covey_comm *within, *across, *reversed;
    CHECK_OK(covey_comm_split(self->comm, self->machine, 0, NULL, &within));
    CHECK_EQUAL(network_each_socket(true, NULL), 1);
    CHECK_OK(covey_comm_split(self->comm, covey_rank(within), 0, NULL, &across));
    CHECK_OK(covey_comm_split(self->comm, 0, -self->rank, NULL, &reversed));
    CHECK_EQUAL(covey_rank(reversed), self->size - 1 - self->rank);
    job_leave(self);
    covey_comm *children[] = {within, across, reversed, NULL};
    for (size_t i = 0; children[i]; i++) {
        exercise(children[i]);
        CHECK_OK(covey_comm_destroy(children[i]));
    }
    CHECK_EQUAL(network_each_socket(true, NULL) + network_each_socket(false, NULL), 0);
}

TEST(a_child_uses_the_network_only_if_it_spans_machines)
{
    JOB(7, split_both_ways, .network = "interleaved");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_meet_at_an_ipv4_or_an_ipv6_address),
        cmocka_unit_test(misleading_names_and_interfaces_do_not_matter),
        cmocka_unit_test(interfaces_can_be_named_as_for_nccl),
        cmocka_unit_test(a_choice_of_interfaces_that_cannot_work_is_explained),
        cmocka_unit_test(when_nothing_answers_the_error_lists_what_was_tried),
        cmocka_unit_test(a_rank_0_on_the_wrong_machine_is_told_so),
        cmocka_unit_test(an_interface_may_come_up_while_a_rank_waits),
        cmocka_unit_test(an_interface_counts_as_soon_as_it_has_a_carrier),
        cmocka_unit_test(an_address_that_never_answers_does_not_hide_a_death),
        cmocka_unit_test(idle_connections_are_kept_alive),
        cmocka_unit_test(ranks_listen_only_within_the_range_of_ports),
        cmocka_unit_test(a_call_that_gets_nowhere_does_not_block_the_one_that_comes_back),
        cmocka_unit_test(jobs_that_meet_on_different_machines_may_use_the_same_port),
        cmocka_unit_test(naming_loopback_keeps_a_job_off_the_network_whatever_its_addresses),
        cmocka_unit_test(ranks_that_turn_out_to_share_a_machine_keep_no_socket),
        cmocka_unit_test(one_address_serves_one_communicator_after_another),
        cmocka_unit_test(an_id_that_has_been_used_says_so),
        cmocka_unit_test(a_child_uses_the_network_only_if_it_spans_machines),
    };
    return JOB_MAIN(tests, argc, argv);
}
