/* Merging what ranks found, and reading quotas and caches from a made-up file tree. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "topo/probe.h"
#include "topo/sketch.h"

static struct topo_local local_of(unsigned cpus, uint64_t group, uint32_t millicores)
{
    struct topo_local local = {.quota_group = group, .quota_millicores = millicores};
    for (int cpu = 0; cpu < 16; cpu++)
        if (cpus >> cpu & 1)
            CPU_SET(cpu, &local.affinity);
    return local;
}

static struct topo merged(const struct topo_local *locals, int ranks)
{
    struct topo topo;
    assert_int_equal(topo_merge(locals, ranks, &topo), COVEY_OK);
    return topo;
}

/* Hall's theorem: every rank can have a core unless some k of them have fewer than k together. */
static bool must_share(const unsigned masks[4])
{
    for (unsigned subset = 1; subset < 16; subset++) {
        unsigned cpus = 0;
        for (int rank = 0; rank < 4; rank++)
            cpus |= subset >> rank & 1 ? masks[rank] : 0;
        if (__builtin_popcount(cpus) < __builtin_popcount(subset))
            return true;
    }
    return false;
}

static void every_pinning_of_four_ranks_is_judged_right(void **state)
{
    (void)state;
    for (unsigned code = 0; code < 15 * 15 * 15 * 15; code++) {
        unsigned masks[4], all = 0;
        struct topo_local locals[4];
        for (unsigned rank = 0, rest = code; rank < 4; rank++, rest /= 15) {
            all |= masks[rank] = rest % 15 + 1;
            locals[rank] = local_of(masks[rank], 0, 0);
        }
        struct topo topo = merged(locals, 4);
        assert_int_equal(topo.cores, __builtin_popcount(all));
        assert_int_equal(topo.crowded, must_share(masks));
    }
}

static void each_quota_counts_once(void **state)
{
    (void)state;
    const struct {
        uint32_t groups[3], millicores[3];
        int cores;
        bool crowded;
    } cases[] = {
        {{1, 1, 1}, {2500, 2500, 2500}, 2, true},  {{1, 1, 1}, {3000, 3000, 3000}, 3, false},
        {{1, 2, 3}, {1000, 1000, 1000}, 3, false}, {{1, 1, 1}, {100, 100, 100}, 1, true},
        {{1, 0, 1}, {1000, 0, 1000}, 8, true},     {{1, 1, 1}, {64000, 64000, 64000}, 8, false}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct topo_local locals[3];
        for (int rank = 0; rank < 3; rank++)
            locals[rank] = local_of(0xff, cases[i].groups[rank], cases[i].millicores[rank]);
        struct topo topo = merged(locals, 3);
        assert_int_equal(topo.cores, cases[i].cores);
        assert_int_equal(topo.crowded, cases[i].crowded);
    }
}

static void the_smallest_caches_are_described(void **state)
{
    (void)state;
    char line[128];
    struct text text = TEXT(line);
    struct topo_local locals[2] = {local_of(1, 0, 0), local_of(1, 0, 0)};
    locals[0].core_cache = 512 * KIB;
    locals[0].shared_cache = 64 * MIB;
    locals[1].core_cache = MIB;
    locals[1].shared_cache = 32 * MIB;
    struct topo topo = merged(locals, 2);
    topo_describe(&text, &topo);
    assert_string_equal(line,
                        "2 ranks on 1 core (crowded), 512 KiB of cache per core, 32 MiB shared");
}

static struct topo_local placed(unsigned cpus, int machine, int host, uint32_t link_mbit)
{
    struct topo_local local = local_of(cpus, 0, 0);
    local.machine = machine;
    local.host = host;
    local.link_mbit = link_mbit;
    return local;
}

static void cores_are_judged_machine_by_machine(void **state)
{
    (void)state;
    char line[128];
    struct text text = TEXT(line);
    struct topo_local locals[] = {placed(3, 0, 0, 25000), placed(7, 1, 1, 0),
                                  placed(3, 0, 0, 25000), placed(7, 1, 3, 1000),
                                  placed(3, 0, 0, 0)};
    struct topo topo = merged(locals, 4);
    assert_int_equal(topo.machines, 2);
    assert_int_equal(topo.link_mbit, 1000);
    topo_describe(&text, &topo);
    assert_non_null(strstr(line, "4 ranks on 3 hosts, 2 cores a machine, "));
    topo_destroy(&topo);
    topo = merged(locals, 5);
    assert_true(topo.crowded);
    topo_destroy(&topo);
}

static void places_that_contradict_each_other_are_refused(void **state)
{
    (void)state;
    static const int places[][2] = {{0, 3}, {0, -1}, {-1, 2},           {0, 1},
                                    {1, 2}, {2, 0},  {INT_MAX, INT_MAX}};
    for (size_t i = 0; i < LENGTH(places); i++) {
        struct topo_local locals[] = {placed(1, 0, 0, 0), placed(1, 0, 0, 0),
                                      placed(1, places[i][0], places[i][1], 0)};
        struct topo topo;
        assert_int_equal(topo_merge(locals, 3, &topo), COVEY_ERR_MISMATCH);
        assert_non_null(strstr(covey_last_error(), "rank 2 says"));
        topo_destroy(&topo);
    }
}

static void the_most_ranks_merge_on_one_machine(void **state)
{
    (void)state;
    struct topo_local *locals = calloc(MAX_RANKS, sizeof *locals);
    assert_non_null(locals);
    for (int rank = 0; locals && rank < MAX_RANKS; rank++) {
        locals[rank] = local_of(0xff, (uint64_t)rank + 1, 1000);
        locals[rank].host = rank;
    }
    struct topo topo = merged(locals, MAX_RANKS);
    assert_true(topo.hosts == MAX_RANKS && topo.machines == 1 && topo.cores == 8 && topo.crowded);
    topo_destroy(&topo);
    free(locals);
}

static void layouts_are_read_as_people_type_them(void **state)
{
    (void)state;
    static const struct {
        const char *typed, *residents;
        int block;
    } cases[] = {{"3+1+2", "012|3|45|", 1},   {" '2 X 4' ", "0123|4567|", 4},
                 {"2*2+3", "01|23|456|", 2},  {"7, 3,7,3", "02|13|", 1},
                 {"1,1,0,0,1", "014|23|", 2}, {"3", "012|", 1}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char residents[32];
        struct text text = TEXT(residents);
        struct topo topo;
        assert_int_equal(topo_sketch("--hosts", cases[i].typed, false, &topo), COVEY_OK);
        for (int host = 0; host < topo.hosts; host++) {
            for (int index = 0; index < topo_host_size(&topo, host); index++) {
                assert_int_equal(topo_host(&topo, topo_resident(&topo, host, index)), host);
                text_add(&text, "%d", topo_resident(&topo, host, index));
            }
            text_add(&text, "|");
        }
        assert_string_equal(residents, cases[i].residents);
        assert_int_equal(topo.block, cases[i].block);
        topo_destroy(&topo);
    }
}

static void a_bad_layout_is_refused_with_its_fault(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"", "lacks a number"},
                                           {"3+", "lacks a number"},
                                           {"-1", "lacks a number"},
                                           {"0,1,", "lacks a number"},
                                           {"2+0", "without ranks"},
                                           {"0x8", "without ranks"},
                                           {"2x2x2", "is no layout"},
                                           {"1,2+3", "is no layout"},
                                           {"1.5", "is no layout"},
                                           {"99999999999999999999", "too large a number"},
                                           {"131072x2", "too many ranks:"},
                                           {"1025", "too many ranks on a host"},
                                           {"1+1025", "too many ranks on a host"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct topo topo;
        assert_int_equal(topo_sketch("--hosts", cases[i][0], false, &topo), COVEY_ERR_ARGUMENT);
        if (!strstr(covey_last_error(), "--hosts") || !strstr(covey_last_error(), cases[i][1]))
            fail_msg("expected \"%s\" in \"%s\"", cases[i][1], covey_last_error());
        topo_destroy(&topo);
    }
}

static void the_probe_follows_the_affinity(void **state)
{
    (void)state;
    cpu_set_t before, one = {0};
    struct topo_local local;
    sched_getaffinity(0, sizeof before, &before);
    topo_probe(&local);
    assert_true(CPU_EQUAL(&local.affinity, &before));
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    topo_probe(&local);
    sched_setaffinity(0, sizeof before, &before);
    assert_true(CPU_EQUAL(&local.affinity, &one));
    assert_true(local.core_cache > 0 && local.shared_cache > 0);
}

static char root[32];

static int make_root(void **state)
{
    (void)state;
    snprintf(root, sizeof root, "/tmp/covey-topo-XXXXXX");
    return mkdtemp(root) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int remove_root(void **state)
{
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *content)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(content, file);
    fclose(file);
}

static uint64_t assert_quota(uint32_t millicores)
{
    struct topo_local local;
    topo_probe_quota(root, &local);
    assert_int_equal(local.quota_millicores, millicores);
    assert_int_equal(local.quota_group != 0, millicores != 0);
    return local.quota_group;
}

static void the_tightest_quota_of_version_2_binds(void **state)
{
    (void)state;
    assert_quota(0);
    put("proc/self/cgroup", "0::/pod/a\n");
    put("sys/fs/cgroup/pod/a/cpu.max", "max 100000\n");
    assert_quota(0);
    put("sys/fs/cgroup/pod/a/cpu.max", "400000 100000\n");
    uint64_t own = assert_quota(4000);
    put("sys/fs/cgroup/pod/cpu.max", "75000 50000\n");
    uint64_t shared = assert_quota(1500);
    assert_int_not_equal(own, shared);
    put("proc/self/cgroup", "0::/pod/b\n");
    assert_int_equal(assert_quota(1500), shared);
}

static void a_container_finds_its_quota_of_version_1(void **state)
{
    (void)state;
    put("proc/self/cgroup", "5:cpuset:/other\nnonsense\n4:cpuacct,cpu:/docker/1\n0::/\n");
    put("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "1000\n");
    put("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    assert_quota(0);
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "250000\n");
    assert_quota(2500);
}

static void caches_come_by_level(void **state)
{
    (void)state;
    const char *caches[][2] = {{"1\n", "48K\n"}, {"2\n", "2048K\n"}, {"3\n", "107520K\n"}};
    struct topo_local local;
    topo_probe_caches(root, 3, &local);
    assert_true(local.core_cache > 0 && local.shared_cache > local.core_cache);
    for (size_t i = 0; i < 2 * LENGTH(caches); i++) {
        char name[64];
        snprintf(name, sizeof name, "sys/devices/system/cpu/cpu3/cache/index%zu/%s", i / 2,
                 i % 2 ? "size" : "level");
        put(name, caches[i / 2][i % 2]);
    }
    topo_probe_caches(root, 3, &local);
    assert_int_equal(local.core_cache, 2 * MIB);
    assert_int_equal(local.shared_cache, 105 * MIB);
}

static void the_product_is_read_without_its_newline(void **state)
{
    (void)state;
    char product[32];
    topo_probe_dmi(root, "product_name", product, sizeof product);
    assert_string_equal(product, "");
    put("sys/class/dmi/id/product_name", "p5.48xlarge\n");
    topo_probe_dmi(root, "product_name", product, sizeof product);
    assert_string_equal(product, "p5.48xlarge");
}

static void a_rank_has_threads_only_for_cores_of_its_own(void **state)
{
    (void)state;
    static const struct {
        unsigned cpus[2];
        uint16_t told, most;
        uint32_t millicores;
        int threads;
    } cases[] = {{{0x00ff, 0xff00}, 0, 0, 0, 8}, {{0x000f, 0xfff0}, 0, 0, 0, 4},
                 {{0x0003, 0x000c}, 0, 0, 0, 1}, {{0xffff, 0xffff}, 0, 0, 0, 1},
                 {{0x01ff, 0xff00}, 0, 0, 0, 1}, {{0x00ff, 0xff00}, 0, 0, 4000, 1},
                 {{0x00ff, 0xff00}, 0, 1, 0, 1}, {{0x00ff, 0xff00}, 1, 0, 0, 1},
                 {{0xffff, 0xffff}, 5, 1, 0, 5}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct topo_local locals[2];
        for (int rank = 0; rank < 2; rank++) {
            locals[rank] =
                local_of(cases[i].cpus[rank], cases[i].millicores > 0, cases[i].millicores);
            locals[rank].threads = cases[i].told;
            locals[rank].most_threads = cases[i].most;
        }
        assert_int_equal(merged(locals, 2).threads, cases[i].threads);
    }
}

static void the_processor_is_named_by_its_model(void **state)
{
    (void)state;
    char name[64];
    put("proc/cpuinfo", "processor\t: 0\ncpu family\t: 6\nmodel\t\t: 207\nmodel name\t: A Xeon\n");
    topo_probe_processor(root, name, sizeof name);
    assert_string_equal(name, "A Xeon, family 6, model 207");
    put("proc/cpuinfo", "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd40\n");
    topo_probe_processor(root, name, sizeof name);
    assert_string_equal(name, "maker 0x41, part 0xd40");
}

#define IN_A_TREE(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pinning_of_four_ranks_is_judged_right),
        cmocka_unit_test(each_quota_counts_once),
        cmocka_unit_test(the_smallest_caches_are_described),
        cmocka_unit_test(cores_are_judged_machine_by_machine),
        cmocka_unit_test(places_that_contradict_each_other_are_refused),
        cmocka_unit_test(the_most_ranks_merge_on_one_machine),
        cmocka_unit_test(layouts_are_read_as_people_type_them),
        cmocka_unit_test(a_bad_layout_is_refused_with_its_fault),
        cmocka_unit_test(the_probe_follows_the_affinity),
        IN_A_TREE(the_tightest_quota_of_version_2_binds),
        IN_A_TREE(a_container_finds_its_quota_of_version_1),
        cmocka_unit_test(a_rank_has_threads_only_for_cores_of_its_own),
        IN_A_TREE(the_processor_is_named_by_its_model),
        IN_A_TREE(caches_come_by_level),
        IN_A_TREE(the_product_is_read_without_its_newline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
