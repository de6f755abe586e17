#include "topo/probe.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "net/forks.h"

#define USUAL_CORE_CACHE (512 * KIB)
#define USUAL_SHARED_CACHE (8 * MIB)

/* Gives "" for a file that cannot be read. */
static char *read_file(const char *folder, const char *name, char *buffer, size_t capacity)
{
    char path[PATH_MAX];
    struct text text = TEXT(path);
    text_add(&text, "%s/%s", folder, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, buffer, capacity - 1);
    if (fd >= 0)
        close(fd);
    buffer[length > 0 ? length : 0] = '\0';
    return buffer;
}

static long long read_number(const char *folder, const char *name)
{
    char content[32];
    return strtoll(read_file(folder, name, content, sizeof content), NULL, 10);
}

/* 0 for no quota, which version 1 writes as -1 and version 2 as "max". */
static uint32_t to_millicores(long long quota, long long period)
{
    if (quota <= 0 || period <= 0 || quota / period >= CPU_SETSIZE)
        return 0;
    return (uint32_t)max_size(1, (size_t)(1000.0 * (double)quota / (double)period));
}

static uint32_t read_quota_v1(const char *group)
{
    long long quota = read_number(group, "cpu.cfs_quota_us");
    return quota > 0 ? to_millicores(quota, read_number(group, "cpu.cfs_period_us")) : 0;
}

static uint32_t read_quota_v2(const char *group)
{
    char content[64], *rest;
    long long quota = strtoll(read_file(group, "cpu.max", content, sizeof content), &rest, 10);
    return to_millicores(quota, strtoll(rest, NULL, 10));
}

/* Among equal quotas the highest group binds, since more ranks share it. Its inode is the same in
 * every namespace, which its path is not. */
static void keep_tighter(const char *group, uint32_t millicores, struct topo_local *out)
{
    struct stat status;
    if (!millicores || (out->quota_group && millicores > out->quota_millicores) ||
        stat(group, &status) != 0)
        return;
    out->quota_group = status.st_ino;
    out->quota_millicores = millicores;
}

/* A container may see its own group at the mount point, and no folder for the path that the kernel
 * names. The climb ends there all the same. */
static void climb(const char *root, const char *path, bool v1, struct topo_local *out)
{
    char group[PATH_MAX];
    struct text text = TEXT(group);
    text_add(&text, "%s/sys/fs/cgroup%s", root, v1 ? "/cpu" : "");
    const char *below_mount = group + text.length;
    text_add(&text, "%s", strcmp(path, "/") == 0 ? "" : path);
    for (char *end = group + text.length; end; end = strrchr(below_mount, '/')) {
        *end = '\0';
        keep_tighter(group, v1 ? read_quota_v1(group) : read_quota_v2(group), out);
    }
}

static bool lists_cpu(char *controllers)
{
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0)
            return true;
    return false;
}

/* Each line is "number:controllers:path", and version 2's names no controller. */
void topo_probe_quota(const char *root, struct topo_local *out)
{
    char content[8192], *lines = read_file(root, "proc/self/cgroup", content, sizeof content);
    out->quota_group = 0;
    out->quota_millicores = 0;
    while (lines) {
        char *line = strsep(&lines, "\n");
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (line && (!controllers[0] || lists_cpu(controllers)))
            climb(root, line, controllers[0] != '\0', out);
    }
}

void topo_probe_caches(const char *root, int cpu, struct topo_local *out)
{
    out->core_cache = USUAL_CORE_CACHE;
    out->shared_cache = USUAL_SHARED_CACHE;
    for (int index = 0;; index++) { /* the kernel lists them by rising level */
        char folder[PATH_MAX];
        struct text text = TEXT(folder);
        text_add(&text, "%s/sys/devices/system/cpu/cpu%d/cache/index%d", root, cpu, index);
        long long level = read_number(folder, "level");
        if (level <= 0)
            return;
        long long kib = level >= 2 ? read_number(folder, "size") : 0;
        if (kib <= 0)
            continue;
        out->shared_cache = (uint32_t)(min_size((size_t)kib, UINT32_MAX / KIB) * KIB);
        if (level == 2)
            out->core_cache = out->shared_cache;
    }
}

void topo_probe_dmi(const char *root, const char *field, char *out, size_t capacity)
{
    char folder[PATH_MAX];
    struct text text = TEXT(folder);
    text_add(&text, "%s/sys/class/dmi/id", root);
    read_file(folder, field, out, capacity);
    out[strcspn(out, "\n")] = '\0';
}

/* Of the first line that has the name, and then a tab. */
static void add_fact(struct text *text, const char *facts, const char *name, const char *lead)
{
    const char *line = strstr(facts, name), *value = line ? strstr(line, ": ") : NULL;
    if (value)
        text_add(text, "%s%.*s", lead, (int)strcspn(value + 2, "#\n"), value + 2);
}

void topo_probe_processor(const char *root, char *out, size_t capacity)
{
    char facts[2 * KIB];
    struct text text = text_over(out, capacity);
    read_file(root, "proc/cpuinfo", facts, sizeof facts);
    add_fact(&text, facts, "\nmodel name\t", "");
    add_fact(&text, facts, "\ncpu family\t", ", family ");
    add_fact(&text, facts, "\nmodel\t", ", model ");
    add_fact(&text, facts, "\nCPU implementer\t", text.length ? ", maker " : "maker ");
    add_fact(&text, facts, "\nCPU part\t", ", part ");
}

static int first_cpu(const cpu_set_t *cpus)
{
    int cpu = 0;
    while (cpu < CPU_SETSIZE - 1 && !CPU_ISSET(cpu, cpus))
        cpu++;
    return cpu;
}

/* Affinity and quota can change while the process runs; caches cannot. */
void topo_probe(struct topo_local *out)
{
    static struct topo_local caches;
    memset(out, 0, sizeof *out);
    if (sched_getaffinity(0, sizeof out->affinity, &out->affinity) != 0) {
        long online = sysconf(_SC_NPROCESSORS_ONLN); /* more than a cpu_set_t holds, most likely */
        for (long cpu = 0; cpu < online && cpu < CPU_SETSIZE; cpu++)
            CPU_SET(cpu, &out->affinity);
    }
    forks_hold(); /* guards `caches`, and keeps the open files from a child */
    topo_probe_quota("", out);
    if (!caches.core_cache)
        topo_probe_caches("", first_cpu(&out->affinity), &caches);
    out->core_cache = caches.core_cache;
    out->shared_cache = caches.shared_cache;
    forks_release();
}
