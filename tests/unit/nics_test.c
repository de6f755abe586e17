/* Grouping and ordering NICs, on descriptions of machines that hwloc reads; and the platforms. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dirent.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "topo/grouping.h"
#include "unit/blueprint.h"

#define TWICE(part) part " " part
#define SOCKETS(inside) TWICE("P(N(" inside "))")

#define P4D SOCKETS(TWICE("R(n g g)"))
#define EIGHT SOCKETS(TWICE(TWICE("R(S(g n))")))
/* Each socket also has a storage NIC. In the second machine it is on a switch above the GPUs'. */
#define DGX SOCKETS("R(S(n d) v) " TWICE(TWICE("R(S(n g d))")))
#define NESTED SOCKETS("R(S(n S(g g n n) d)) R(S(S(g g n n) d))")
#define SIXTEEN SOCKETS(TWICE("R(S(n n n n g g))"))
#define P5 SOCKETS(TWICE(TWICE("R(S(0 1 0 1 g d))")))
#define NO_GPUS SOCKETS("R(n n) R(S(n n) v)")

static char path[] = "/tmp/covey-nics-XXXXXX";
static struct blueprint print;
static struct chassis chassis;
static struct grouping grouping;
static struct nic nics[NICS_MOST];
static char reason[256], listing[512];

/* The linker puts these two in place of the loader and of the GPU's driver. */
static bool hide_hwloc;
static _Atomic int loads;
void *__real_dlopen(const char *name, int flags);
void *__wrap_dlopen(const char *name, int flags);
covey_status __wrap_device_add_pci(struct text *text, int ordinal);

void *__wrap_dlopen(const char *name, int flags)
{
    loads++;
    return __real_dlopen(hide_hwloc ? "libcovey-has-no-hwloc.so" : name, flags);
}

covey_status __wrap_device_add_pci(struct text *text, int ordinal)
{
    if (ordinal >= print.gpu_count)
        return COVEY_ERR_ARGUMENT;
    text_add(text, "%s", print.gpus[ordinal]);
    return COVEY_OK;
}

static void describe(const char *line, int bus, int domain_step)
{
    print = (struct blueprint){.bus = bus, .domain_step = domain_step};
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    blueprint_write(&print, line, file);
    assert_int_equal(fclose(file), 0);
    memcpy(nics, print.nics, sizeof nics);
}

static void read_host(const char *line, int bus, int domain_step)
{
    describe(line, bus, domain_step);
    free(chassis.parts);
    struct text why = TEXT(reason);
    if (!chassis_read(path, &chassis, &why))
        fail_msg("%s", reason);
}

static void sort_for(const char *product)
{
    grouping_make(&grouping, &chassis, platform_match("Amazon EC2", product), nics,
                  print.nic_count);
}

static void build(const char *line)
{
    read_host(line, 0, 0);
    sort_for("");
}

static void shuffle(unsigned seed)
{
    for (int i = print.nic_count - 1; i > 0; i--) {
        int other = rand_r(&seed) % (i + 1);
        struct nic kept = nics[i];
        nics[i] = nics[other];
        nics[other] = kept;
    }
}

/* A group is written as its NICs' places in the description, as in "2,3". */
static void add_group(struct text *text, const struct nic *sorted, struct nic_span group)
{
    for (int rail = group.first; rail < group.first + group.count; rail++)
        text_add(text, "%s%d",
                 rail > group.first ? ","
                 : text->length     ? " "
                                    : "",
                 sorted[rail].index);
}

static const char *order(void)
{
    struct text text = TEXT(listing);
    add_group(&text, nics, (struct nic_span){0, print.nic_count});
    return listing;
}

static const char *groups_of_gpus(void)
{
    struct text text = TEXT(listing);
    for (int gpu = 0; gpu < print.gpu_count; gpu++) {
        const struct part *part = chassis_find(&chassis, PART_GPU, print.gpus[gpu]);
        assert_non_null(part);
        struct text why = TEXT(reason);
        add_group(&text, nics, grouping_for_gpu(&grouping, part, &why));
    }
    return listing;
}

static const char *group_of_cpus(uint64_t mask)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (int cpu = 0; cpu < 64; cpu++)
        if (mask >> cpu & 1)
            CPU_SET(cpu, &cpus);
    struct text text = TEXT(listing), why = TEXT(reason);
    add_group(&text, nics, grouping_for_cpus(&grouping, &cpus, &why));
    return listing;
}

static const struct {
    const char *line, *groups;
} machines[] = {
    {P4D, "0 0 1 1 2 2 3 3"},
    {EIGHT, "0 1 2 3 4 5 6 7"},
    {DGX, "1 2 3 4 6 7 8 9"},
    {NESTED, "1 2 3 4 6 7 8 9"},
    {SIXTEEN, "0,1 2,3 4,5 6,7 8,9 10,11 12,13 14,15"},
    {P5, "0,1,2,3 4,5,6,7 8,9,10,11 12,13,14,15 16,17,18,19 20,21,22,23 24,25,26,27 28,29,30,31"},
    {SOCKETS("R(S(g g)) R(S(g g)) R(n n)"), "0 0 1 1 2 2 3 3"},
    {"P(N(R(g g g g) R(n n n n))) P(N(R(g g g g)))", "0 1 2 3 0 1 2 3"},
    {"P(N(R(S(g g g n n))))", "0 0 1"},
    {"P(N(R(S(g g n n n))))", "0 1,2"},
    {"P(N(R(S(g n) S(g d) n)))", "0 1"},
    {"P(N(R(S(g n) S(g d))))", "0 0"},
};

static void gpus_split_or_share_their_nearest_nics(void **state)
{
    (void)state;
    for (size_t i = 0; i < LENGTH(machines); i++) {
        build(machines[i].line);
        assert_string_equal(groups_of_gpus(), machines[i].groups);
    }
    build(P4D);
    groups_of_gpus();
    assert_string_equal(reason, "PCI root 0000:12 has 1 NIC for 2 GPUs");
}

/* On the other host the domains fall from root to root, so its addresses sort the other way. */
static void like_hosts_pair_whatever_their_buses_and_the_order_given(void **state)
{
    (void)state;
    for (size_t i = 0; i < LENGTH(machines); i++) {
        char first[sizeof listing];
        build(machines[i].line);
        memcpy(first, order(), sizeof first);
        read_host(machines[i].line, 0x2b, -1);
        for (unsigned seed = 0; seed < 8; seed++) {
            shuffle(seed);
            nics[0].mbit = 1000 * seed;
            sort_for("");
            assert_string_equal(order(), first);
            assert_string_equal(groups_of_gpus(), machines[i].groups);
        }
    }
}

static void storage_nics_come_after_those_of_their_node(void **state)
{
    (void)state;
    build(DGX);
    assert_string_equal(order(), "1,2,3,4,0,6,7,8,9,5");
    assert_string_equal(group_of_cpus(0x2), "6,7,8,9,5");
}

static void the_nics_of_a_card_alternate_where_the_platform_asks(void **state)
{
    (void)state;
    read_host("P(N(R(S(1 0 0 1 g)) R(S(1 1 0 0 g)) R(S(0 0 0 1 g)) R(S(1 0 1 0 g g))))", 0, 0);
    shuffle(1);
    sort_for("p5.48xlarge");
    assert_string_equal(groups_of_gpus(), "1,0,2,3 6,4,7,5 8,11,9,10 13,12 15,14");
    sort_for("p4d.24xlarge");
    assert_string_equal(groups_of_gpus(), "0,1,2,3 4,5,6,7 8,9,10,11 12,13 14,15");
}

static void cpus_take_the_nics_of_their_node(void **state)
{
    (void)state;
    build(NO_GPUS);
    assert_string_equal(group_of_cpus(0x5), "0,1,2,3");
    assert_string_equal(group_of_cpus(0x8), "4,5,6,7");
    assert_string_equal(group_of_cpus(0x3), "0,1,2,3,4,5,6,7");
    assert_string_equal(group_of_cpus(1ull << 40), "0,1,2,3,4,5,6,7");
    assert_string_equal(group_of_cpus(1ull << 40 | 0x2), "4,5,6,7");

    build("P(N(R(n)) N(R(n))) P(N(R(d)) N(R(e)))");
    assert_string_equal(group_of_cpus(0x2), "1");
    assert_string_equal(group_of_cpus(0x3), "0,1");
    assert_string_equal(group_of_cpus(0x4), "2");
    assert_string_equal(reason, "the rank is bound within NUMA node 2, which has no NIC, in "
                                "package 1, which has 1 NIC");
}

static void a_nic_without_an_address_is_found_by_name_or_goes_last(void **state)
{
    (void)state;
    read_host(EIGHT, 0xa0, 0);
    strcpy(nics[0].pci, "0009:01:00.0");
    strcpy(nics[1].name, "bond0");
    strcpy(nics[2].name, "eth2");
    for (int i = 1; i <= 3; i++)
        nics[i].pci[0] = '\0';
    nics[4].pci[5] += 'A' - 'a';
    sort_for("");
    assert_string_equal(order(), "2,3,4,5,6,7,0,1");
    assert_string_equal(groups_of_gpus(), "2 3 2 3 4 5 6 7");
    assert_string_equal(group_of_cpus(0x1), "2,3");

    read_host("P(N(R(e e)))", 0, 0);
    strcpy(nics[0].pci, "0009:01:00.0");
    sort_for("");
    assert_string_equal(group_of_cpus(0x1), "1,0");
}

/* ---- nics_arrange, which reads a machine once, and so gets a process for each case ---- */

struct request {
    const char *file;      /* for HWLOC_XMLFILE */
    int device, most, cpu; /* the CPU to run on, counted from 1; 0 for any */
    int seats, seat_step;
    bool hide_hwloc;
};

static struct answer {
    char groups[sizeof listing], why[sizeof reason];
    int loads;
} * answer;

static void in_a_child(bool (*body)(const struct request *), const struct request *request)
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        alarm(60);
        loads = 0;
        hide_hwloc = request->hide_hwloc;
        setenv("HWLOC_XMLFILE", request->file ? request->file : "", 1);
        bool good = body(request);
        answer->loads = loads;
        _exit(!good);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static bool arrange_seats(const struct request *request)
{
    if (request->cpu) {
        cpu_set_t cpus;
        CPU_ZERO(&cpus);
        CPU_SET(request->cpu - 1, &cpus);
        if (sched_setaffinity(0, sizeof cpus, &cpus) != 0)
            return false;
    }
    struct text text = TEXT(answer->groups);
    for (int turn = 0; turn == 0 || turn < request->seats; turn++) {
        struct nic_user user = {request->device, turn * request->seat_step};
        struct text why = TEXT(answer->why);
        add_group(&text, nics, nics_arrange(nics, print.nic_count, &user, request->most, &why));
    }
    return true;
}

static const char *arranged(struct request request)
{
    in_a_child(arrange_seats, &request);
    return answer->groups;
}

#define ARRANGED(...) arranged((struct request){__VA_ARGS__})

static void a_gpu_gets_at_most_what_it_asks_whatever_its_seat(void **state)
{
    (void)state;
    describe(SOCKETS(TWICE(TWICE("R(S(n n n n g))"))), 0, 0);
    shuffle(1);
    assert_string_equal(ARRANGED(path, COVEY_CUDA(5), .most = 8), "20,21,22,23");
    assert_string_equal(ARRANGED(path, COVEY_CUDA(5), .most = 2, .seats = 2, .seat_step = 1),
                        "20,21 20,21");
    assert_non_null(strstr(answer->why, "has 4 NICs for 1 GPU, and it takes 2 of those 4"));
    assert_int_equal(answer->loads, 1);
    describe("P(N(R(n n)))", 0, 0);
    assert_string_equal(ARRANGED(path, COVEY_CUDA(0), .most = 4), "0,1");
    assert_non_null(strstr(answer->why, "the GPU's place is unknown"));
}

static bool divide_all(const struct request *request)
{
    struct nic_span groups[NICS_MOST];
    struct text text = TEXT(answer->groups);
    int count = nics_divide(nics, print.nic_count, true, request->most, groups);
    for (int i = 0; i < count; i++)
        add_group(&text, nics, groups[i]);
    return true;
}

static const char *divided(const char *line, int most)
{
    describe(line, 0, 0);
    shuffle(1);
    in_a_child(divide_all, &(struct request){.file = path, .most = most});
    return answer->groups;
}

static void every_nic_is_in_one_group_and_no_group_spans_gpus(void **state)
{
    (void)state;
    assert_string_equal(divided(P4D, 4), "0 1 2 3");
    assert_string_equal(divided(SIXTEEN, 4), "0,1 2,3 4,5 6,7 8,9 10,11 12,13 14,15");
    assert_string_equal(divided(DGX, 4), "1 2 3 4 0 6 7 8 9 5");
    assert_string_equal(divided(NO_GPUS, 3), "0,1,2 3 4,5,6 7");
}

static void seats_spread_over_a_large_group(void **state)
{
    (void)state;
    describe("P(N(R(n n n n n n n n)))", 0, 0);
    assert_string_equal(ARRANGED(path, COVEY_HOST, .most = 2, .seats = 4, .seat_step = 1),
                        "0,1 2,3 4,5 6,7");
    assert_string_equal(ARRANGED(path, COVEY_HOST, .most = 2, .seats = 4, .seat_step = 2),
                        "0,1 4,5 2,3 6,7");
    assert_string_equal(ARRANGED(path, COVEY_HOST, .most = 3, .seats = 3, .seat_step = 1),
                        "0,1,2 3,4,5 5,6,7");
}

static void the_affinity_tells_the_node(void **state)
{
    (void)state;
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        skip();
    describe(NO_GPUS, 0, 0);
    int tried = 0;
    for (int cpu = 0; cpu < BLUEPRINT_CPUS && tried < 2; cpu++)
        if (CPU_ISSET(cpu, &allowed)) {
            assert_string_equal(ARRANGED(path, COVEY_HOST, .most = 8, .cpu = cpu + 1),
                                cpu % 2 ? "4,5,6,7" : "0,1,2,3");
            tried++;
        }
    if (!tried)
        skip();
}

static void without_hwloc_the_order_given_stays(void **state)
{
    (void)state;
    describe(P4D, 0, 0);
    nics[0] = print.nics[3];
    nics[3] = print.nics[0];
    assert_string_equal(ARRANGED(path, COVEY_CUDA(7), .most = 4, .hide_hwloc = true), "3,1,2,0");
    assert_non_null(strstr(answer->why, "hwloc "));
    assert_string_equal(ARRANGED("/dev/null", COVEY_HOST, .most = 2, .seats = 2, .seat_step = 1),
                        "3,1 2,0");
    assert_non_null(strstr(answer->why, "hwloc "));
    assert_in_range(answer->loads, 0, 1);
}

static void hwloc_is_not_loaded_in_vain(void **state)
{
    (void)state;
    describe("P(N(R(n)))", 0, 0);
    assert_string_equal(ARRANGED(path, COVEY_HOST, .most = 4), "0");
    assert_int_equal(answer->loads, 0);
    print.nic_count = 2;
    nics[0] = (struct nic){.name = "no-such-nic", .index = 1};
    nics[1] = (struct nic){.name = "lo"};
    assert_string_equal(ARRANGED(NULL, COVEY_HOST, .most = 4), "1,0");
    assert_string_equal(answer->why, "no NIC is a PCI device");
    assert_int_equal(answer->loads, 0);
}

static int entries_of(const char *name)
{
    int count = 0;
    DIR *folder = opendir(name);
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

static size_t environment_bytes(void)
{
    size_t bytes = 0;
    for (char **variable = environ; *variable; variable++)
        bytes += strlen(*variable);
    return bytes;
}

static void *get_chassis(void *unused)
{
    (void)unused;
    char excuse[sizeof reason];
    struct text why = TEXT(excuse);
    return (void *)chassis_get(&why);
}

static bool read_without_trace(const struct request *request)
{
    (void)request;
    int descriptors = entries_of("/proc/self/fd"), threads = entries_of("/proc/self/task");
    size_t environment = environment_bytes();
    return get_chassis(NULL) && entries_of("/proc/self/fd") == descriptors &&
           entries_of("/proc/self/task") == threads && environment_bytes() == environment;
}

static void reading_this_machine_leaves_nothing_behind(void **state)
{
    (void)state;
    in_a_child(read_without_trace, &(struct request){0});
}

/* The fork comes once a thread is inside, and its child would hang on an inherited lock. */
static bool read_in_a_crowd(const struct request *request)
{
    (void)request;
    pthread_t threads[4];
    for (size_t i = 0; i < LENGTH(threads); i++)
        if (pthread_create(&threads[i], NULL, get_chassis, NULL) != 0)
            return false;
    while (!loads)
        sched_yield();
    pid_t child = fork();
    if (child == 0) {
        alarm(30);
        /* In _exit, ThreadSanitizer would report the parent's threads as leaked. */
        syscall(SYS_exit_group, !get_chassis(NULL));
    }
    int status;
    bool good = child > 0 && waitpid(child, &status, 0) == child && status == 0;
    for (size_t i = 0; i < LENGTH(threads); i++) {
        void *got;
        good &= pthread_join(threads[i], &got) == 0 && got && got == get_chassis(NULL);
    }
    return good;
}

static void threads_and_a_fork_share_one_reading(void **state)
{
    (void)state;
    describe(P5, 0, 0);
    in_a_child(read_in_a_crowd, &(struct request){.file = path});
    assert_int_equal(answer->loads, 1);
}

static void the_first_row_that_matches_is_the_platform(void **state)
{
    (void)state;
    const struct {
        const char *product;
        unsigned protocol;
        int64_t microseconds;
    } cases[] = {{"p3dn.24xlarge", PLATFORM_TAGGED, 150}, {"p4de.24xlarge", PLATFORM_TAGGED, 75},
                 {"p5.4xlarge", PLATFORM_TAGGED, 75},     {"p5.48xlarge", PLATFORM_WRITE, 75},
                 {"p5en.48xlarge", PLATFORM_WRITE, 35},   {"p6-b200.48xlarge", PLATFORM_WRITE, 35},
                 {"g7e.8xlarge", PLATFORM_TAGGED, 35},    {"g7e.48xlarge", PLATFORM_WRITE, 35},
                 {"m5.large", PLATFORM_ANY_PROTOCOL, 0}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        const struct platform *row = platform_match("Amazon EC2", cases[i].product);
        assert_int_equal(row->protocol, cases[i].protocol);
        assert_int_equal(row->latency, cases[i].microseconds * MICROSECOND);
    }
    assert_string_equal(platform_match("Other", "p5.48xlarge")->name, "default");
    assert_true(platform_match("", "")->rails_cross);
    assert_non_null(platform_find());
}

/* A description that cannot be read is a failure. Only a lack of hwloc itself is not. */
static bool have_hwloc(void)
{
    struct text why = TEXT(reason);
    chassis_read("/dev/null", &chassis, &why);
    return strstr(reason, "cannot read") != NULL;
}

int main(void)
{
    const struct CMUnitTest always[] = {
        cmocka_unit_test(the_first_row_that_matches_is_the_platform),
        cmocka_unit_test(without_hwloc_the_order_given_stays),
        cmocka_unit_test(hwloc_is_not_loaded_in_vain),
    };
    const struct CMUnitTest with_hwloc[] = {
        cmocka_unit_test(gpus_split_or_share_their_nearest_nics),
        cmocka_unit_test(like_hosts_pair_whatever_their_buses_and_the_order_given),
        cmocka_unit_test(storage_nics_come_after_those_of_their_node),
        cmocka_unit_test(the_nics_of_a_card_alternate_where_the_platform_asks),
        cmocka_unit_test(cpus_take_the_nics_of_their_node),
        cmocka_unit_test(a_nic_without_an_address_is_found_by_name_or_goes_last),
        cmocka_unit_test(a_gpu_gets_at_most_what_it_asks_whatever_its_seat),
        cmocka_unit_test(every_nic_is_in_one_group_and_no_group_spans_gpus),
        cmocka_unit_test(seats_spread_over_a_large_group),
        cmocka_unit_test(the_affinity_tells_the_node),
        cmocka_unit_test(reading_this_machine_leaves_nothing_behind),
        cmocka_unit_test(threads_and_a_fork_share_one_reading),
    };
    answer = mmap(NULL, sizeof *answer, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (answer == MAP_FAILED || close(mkstemp(path)) != 0)
        return 1;
    int status = cmocka_run_group_tests(always, NULL, NULL);
    if (have_hwloc()) {
        status += cmocka_run_group_tests(with_hwloc, NULL, NULL);
    } else if (!status) {
        printf("skipped: %s\n", reason);
        status = 77;
    }
    free(chassis.parts);
    unlink(path);
    return status;
}
