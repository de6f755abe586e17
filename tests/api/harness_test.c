/* The networks that other tests run on, and the bound that they hold reordered sums to. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <math.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/job.h"
#include "support/ledger.h"
#include "support/reference.h"
#include "support/transcript.h"

static void assert_placing(const char *words, const char *letters)
{
    struct network network;
    char got[JOB_MAX_RANKS] = "";
    int processes = (int)strlen(letters);
    assert_true(network_parse(words, &network));
    for (int process = 0; process < processes; process++)
        got[process] = (char)('A' + network_machine_of(&network, process, processes));
    assert_string_equal(got, letters);
}

TEST(a_layout_fits_a_job_of_any_size)
{
    assert_placing("3+1+2", "AAABCC");
    assert_placing("3+1+2", "AABC");
    assert_placing("3+1+2", "AAABCCDDDE");
    assert_placing("ipv6, 3+1", "AB");
    assert_placing("2+2", "A");
    assert_placing("1+1", "ABCDEFGHAB");
    assert_placing("ABB tcp", "ABBAB");
    assert_placing("interleaved", "ABAB");
    assert_placing("tcp", "AAA");
}

TEST(other_words_are_refused)
{
    static const char *const words[] = {
        "tpc",          "2+",          "0+1",          "AZ",
        "1+1 2+2",      "65",          "ipv6",         "rails=2",
        "AB rails=9",   "AB rails=2+", "AB rail=2",    "tcp ofi",
        "tagged write", "provider=",   "faults=delay", "strict=efa provider=net"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        assert_false(network_parse(words[i], &(struct network){0}));
}

TEST(words_describe_rails_and_fabrics)
{
    struct network network;
    assert_true(network_parse("ABC rails=3+1 provider=tcp+ofi_rxm", &network));
    assert_true(network.ofi);
    assert_string_equal(network.provider, "tcp;ofi_rxm");
    for (int machine = 0; machine < 3; machine++)
        assert_int_equal(network_rails_of(&network, machine), machine == 1 ? 1 : 3);
    assert_true(network_parse("strict=efa-direct faults=delay+fail=9", &network));
    assert_string_equal(network.faults, "delay,fail=9");
}

TEST(only_the_line_of_the_right_paths_counts)
{
    const char *line = "rank 0: links shm and ofi (provider net, protocol write; 2 rails: eth0, "
                       "eth1); 4 ranks on 2 hosts";
    const struct paths wrong[] = {{"tcp", true, 2},
                                  {"ofi", false, 2},
                                  {"ofi", true, 3},
                                  {"ofi", .provider = "ne"},
                                  {"ofi", .provider = "net", "tagged"},
                                  {"ofi", .rails = 1}};
    assert_true(paths_are_in(&(struct paths){"ofi", true, 2, "net", "write", 2}, line));
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(paths_are_in(&wrong[i], line));
}

static void leave_a_helper_waiting(struct rank *self)
{
    if (fork() != 0)
        return;
    alarm(60);
    job_await(self, 0, 1);
    _exit(EXIT_SUCCESS);
}

/* It would hold the test's output open, and ctest would wait for that. */
TEST(a_helper_that_awaits_a_rank_ends_with_the_job)
{
    int line[2];
    assert_int_equal(pipe(line), 0);
    JOB(1, leave_a_helper_waiting, .bare = true);
    close(line[1]);
    assert_int_equal(poll(&(struct pollfd){.fd = line[0], .events = POLLIN}, 1, 20000), 1);
    close(line[0]);
}

static int count_addresses(const char *interface, int family)
{
    struct ifaddrs *all;
    int count = 0;
    CHECK_EQUAL(getifaddrs(&all), 0);
    for (const struct ifaddrs *one = all; one; one = one->ifa_next)
        count += one->ifa_addr && one->ifa_addr->sa_family == family &&
                 strcmp(one->ifa_name, interface) == 0;
    freeifaddrs(all);
    return count;
}

/* Every machine listens on the same port, and calls the next. */
static void call_next_machine(struct rank *self)
{
    bool ipv6 = strcmp(self->argument, NETWORK_IPV6) == 0;
    struct addrinfo *names[2];
    CHECK_EQUAL(self->machine, self->rank);
    CHECK_EQUAL(count_addresses("eth0", ipv6 ? AF_INET : AF_INET6), 0);
    for (int i = 0; i < 2; i++) {
        char host[32];
        snprintf(host, sizeof host, "%s%d", (const char *)self->argument,
                 (self->rank + i) % self->size + 1);
        CHECK_EQUAL(getaddrinfo(host, "7", &(struct addrinfo){AI_NUMERICHOST}, &names[i]), 0);
    }
    int listener = socket(names[0]->ai_family, SOCK_STREAM, 0);
    int caller = socket(names[0]->ai_family, SOCK_STREAM, 0);
    CHECK(bind(listener, names[0]->ai_addr, names[0]->ai_addrlen) == 0 && listen(listener, 1) == 0);
    job_meet(self);
    uint64_t before = network_bytes_sent("eth0");
    CHECK_EQUAL(connect(caller, names[1]->ai_addr, names[1]->ai_addrlen), 0);
    CHECK(network_bytes_sent("eth0") > before);
    job_meet(self);
    freeaddrinfo(names[0]);
    freeaddrinfo(names[1]);
}

TEST(machines_reach_each_other_by_one_family_alone)
{
    JOB(3, call_next_machine, NETWORK_IPV4, .bare = true, .network = "1+1+1");
    JOB(3, call_next_machine, NETWORK_IPV6, .bare = true, .network = "1+1+1 ipv6");
}

static int open_on_rail(const struct rank *self, int rail)
{
    struct sockaddr_in name = {AF_INET, htons(7), {htonl(0x0a4d0001 + 256 * rail + self->rank)}};
    int own = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK_EQUAL(bind(own, (struct sockaddr *)&name, sizeof name), 0);
    return own;
}

/* Machine 0 sends from one rail's address to machine 1's on another, or on the same. */
static void check_passage(struct rank *self, int from, int to, bool passes)
{
    struct sockaddr_in far = {AF_INET, htons(7), {htonl(0x0a4d0002 + 256 * to)}};
    struct pollfd own = {open_on_rail(self, self->rank ? to : from), POLLIN};
    job_meet(self);
    if (self->rank == 0)
        CHECK_EQUAL(sendto(own.fd, "", 1, 0, (struct sockaddr *)&far, sizeof far), 1);
    else
        CHECK_EQUAL(poll(&own, 1, passes ? 30000 : 50), passes);
    job_meet(self);
    close(own.fd);
}

static void try_the_rails(struct rank *self)
{
    check_passage(self, 1, 1, true);
    check_passage(self, 0, 1, !self->argument);
    if (self->rank == 0)
        network_cut_rail(1, 1);
    check_passage(self, 1, 1, false);
    check_passage(self, 0, 0, true);
    if (self->rank == 0)
        network_heal_rail(1, 1);
    check_passage(self, 1, 1, true);
    CHECK_EQUAL(count_addresses("eth2", AF_INET), self->machine);
}

TEST(rails_are_cut_one_by_one_and_cross_unless_apart)
{
    JOB(2, try_the_rails, .bare = true, .network = "1+1 rails=2+3");
    JOB(2, try_the_rails, "apart", .bare = true, .network = "1+1 rails=2+3 apart");
}

static void furnish(int machine)
{
    char name[16], hosts[64];
    snprintf(name, sizeof name, "node%d", machine);
    snprintf(hosts, sizeof hosts, "127.0.1.%d %s\n", machine + 1, name);
    network_name_host(name, hosts);
    network_ip("link add name docker0 up type bridge\naddress add 172.17.0.1/16 dev docker0");
}

static void look_around(struct rank *self)
{
    char name[64];
    struct addrinfo *found;
    CHECK_EQUAL(gethostname(name, sizeof name), 0);
    CHECK_EQUAL(name[4] - '0', self->machine);
    CHECK_EQUAL(getaddrinfo(name, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found), 0);
    CHECK_EQUAL(ntohl(((struct sockaddr_in *)found->ai_addr)->sin_addr.s_addr),
                0x7f000101 + self->machine);
    freeaddrinfo(found);
    CHECK_EQUAL(count_addresses("docker0", AF_INET), 1);
}

TEST(each_machine_has_its_own_furniture)
{
    JOB(3, look_around, .bare = true, .network = "ABA", .furnish = furnish);
}

static bool admits(covey_dtype dtype, covey_op op, const double *values, double result)
{
    uint64_t terms[3];
    for (int rank = 0; rank < 3; rank++)
        terms[rank] = reference_encode(dtype, values[rank]);
    return reference_admits(dtype, op, terms, NULL, 3, reference_encode(dtype, result));
}

TEST(the_bound_admits_other_orders_and_little_else)
{
    const double inexact[] = {0x1p24, 1, 1}, exact[] = {0x1p23, 1, 1};
    const double giants[] = {0x1p127, 0x1p127, -0x1p127}, factors[] = {1.1, -1.3, 1.7};
    assert_true(admits(COVEY_FLOAT32, COVEY_SUM, inexact, 0x1p24 + 2));
    assert_false(admits(COVEY_FLOAT32, COVEY_SUM, inexact, 0x1p24 + 8));
    assert_false(admits(COVEY_FLOAT32, COVEY_SUM, exact, 0x1p23 + 1));
    assert_true(admits(COVEY_FLOAT32, COVEY_SUM, giants, 0x1p127));
    assert_false(admits(COVEY_FLOAT32, COVEY_SUM, giants, -INFINITY));
    assert_false(admits(COVEY_FLOAT32, COVEY_SUM, giants, NAN));
    assert_false(admits(COVEY_FLOAT16, COVEY_SUM, (double[]){2048, 1, 1}, 2048));
    assert_true(admits(COVEY_FLOAT32, COVEY_PROD, factors, 1.1f * (-1.3f * 1.7f)));
    assert_false(admits(COVEY_FLOAT32, COVEY_PROD, factors, -2.43101));
    assert_false(admits(COVEY_FLOAT32, COVEY_MAX, factors, 1.1));
}

/* The canonical order of the same terms, turned round, is one of the other orders. */
static void assert_admits_rotations(covey_dtype dtype, covey_op op, uint64_t seed)
{
    enum { RANKS = 7 };
    uint64_t terms[2 * RANKS], scales[2 * RANKS];
    for (int i = 0; i < 2 * RANKS; i++) {
        terms[i] = reference_input(dtype, seed, i % RANKS);
        scales[i] = reference_rounds(dtype, op)
                        ? reference_encode(reference_scale_dtype(dtype), i % RANKS - 2.5)
                        : terms[i];
    }
    for (int first = 1; first < RANKS; first++) {
        uint64_t result = reference_reduce(dtype, op, terms + first, scales + first, RANKS);
        if (!reference_admits(dtype, op, terms, scales, RANKS, result))
            fail_msg("%s of %s, seed %d", reference_op_name(op), reference_dtype_name(dtype),
                     (int)seed);
    }
}

TEST(the_bound_refuses_no_order)
{
    EACH_DTYPE (dtype)
        EACH_OP (op)
            for (uint64_t seed = 0; reference_applies(op, dtype) && seed < 600; seed++)
                assert_admits_rotations(dtype, op, seed);
}

static void report_result(struct rank *self)
{
    const uint64_t *digest = self->argument;
    CHECK_EQUAL(ledger_agrees(10, *digest), *digest == 100);
    CHECK(ledger_agrees(10 + 2 * *digest, *digest));
}

TEST(the_ledger_holds_later_jobs_to_the_first_result)
{
    JOB(2, report_result, &(uint64_t){100}, .bare = true);
    JOB(2, report_result, &(uint64_t){200}, .bare = true);
    assert_int_equal(ledger_calls(), 3);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_layout_fits_a_job_of_any_size),
        cmocka_unit_test(other_words_are_refused),
        cmocka_unit_test(words_describe_rails_and_fabrics),
        cmocka_unit_test(only_the_line_of_the_right_paths_counts),
        cmocka_unit_test(a_helper_that_awaits_a_rank_ends_with_the_job),
        cmocka_unit_test(machines_reach_each_other_by_one_family_alone),
        cmocka_unit_test(rails_are_cut_one_by_one_and_cross_unless_apart),
        cmocka_unit_test(each_machine_has_its_own_furniture),
        cmocka_unit_test(the_bound_admits_other_orders_and_little_else),
        cmocka_unit_test(the_bound_refuses_no_order),
        cmocka_unit_test(the_ledger_holds_later_jobs_to_the_first_result),
    };
    return JOB_MAIN(tests, argc, argv);
}
