#include "api/endurance/vitals.h"

#include <dirent.h>
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/check.h"

#define KIB 1024L
#define NO_CACHES \
    "glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1:glibc.pthread.stack_cache_size=0"

#ifdef TESTS_SANITIZED
static const int64_t blocks; /* the allocator is the sanitizer's */
#else
static _Atomic int64_t blocks;

/* NOLINTBEGIN(bugprone-reserved-identifier): glibc does not count its blocks, so these do. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *ptr);
/* NOLINTEND(bugprone-reserved-identifier) */

static void *counted(void *ptr)
{
    blocks += ptr != NULL;
    return ptr;
}

#pragma GCC visibility push(default)

void *malloc(size_t size)
{
    return counted(__libc_malloc(size));
}

void *calloc(size_t nmemb, size_t size)
{
    return counted(__libc_calloc(nmemb, size));
}

void *realloc(void *ptr, size_t size)
{
    return ptr ? __libc_realloc(ptr, size ? size : 1) : malloc(size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return counted(__libc_memalign(alignment, size));
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    return (*memptr = aligned_alloc(alignment, size)) ? 0 : ENOMEM;
}

void free(void *ptr)
{
    blocks -= ptr != NULL;
    __libc_free(ptr);
}

#pragma GCC visibility pop
#endif

void vitals_quieten_libc(char **argv)
{
    const char *tunables = getenv("GLIBC_TUNABLES");
    /* Left to itself the threshold moves, and with it blocks between the heap and mappings. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    if (tunables && strcmp(tunables, NO_CACHES) == 0)
        return;
    setenv("GLIBC_TUNABLES", NO_CACHES, 1);
    execv("/proc/self/exe", argv);
    FAIL("cannot start this program again: %s", strerror(errno));
}

static int64_t count_entries(const char *path)
{
    int64_t count = 0;
    DIR *folder = opendir(path);
    CHECK(folder);
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

/* Neighbours that are alike merge into one mapping, so their bytes count too. */
static void add_mappings(struct vitals *vitals)
{
    FILE *file = fopen("/proc/self/smaps", "r");
    CHECK(file);
    bool grows = false;
    for (char line[1024]; fgets(line, sizeof line, file);) {
        const char *value = line + strcspn(line, " ");
        if (value[-1] != ':') {
            grows = strstr(line, "[heap]") || strstr(line, "[stack]");
            vitals->of[MAPPINGS] += !grows;
        } else if (strncmp(line, "Size:", 5) == 0 && !grows) {
            vitals->of[MAPPED] += strtoll(value, NULL, 10) * KIB;
        } else if (strncmp(line, "Rss:", 4) == 0) {
            vitals->of[RESIDENT] += strtoll(value, NULL, 10) * KIB;
        }
    }
    fclose(file);
}

static struct vitals glance(void)
{
    malloc_trim(0);
    struct mallinfo2 heap = mallinfo2();
    struct vitals vitals = {{[HEAP] = (int64_t)(heap.uordblks + heap.hblkhd), [BLOCKS] = blocks}};
    vitals.of[DESCRIPTORS] = count_entries("/proc/self/fd") - 1; /* the folder's own */
    vitals.of[THREADS] = count_entries("/proc/self/task");
    add_mappings(&vitals);
    return vitals;
}

struct vitals vitals_take(void)
{
    struct vitals before, now = glance();
    do {
        before = now;
        sleep_ms(20);
        now = glance();
    } while (now.of[DESCRIPTORS] != before.of[DESCRIPTORS] ||
             now.of[THREADS] != before.of[THREADS]);
    return now;
}
