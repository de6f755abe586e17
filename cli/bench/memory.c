#include "bench/memory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

static size_t host_capacity(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}

static covey_status host_allocate(size_t bytes, void **out)
{
    *out = malloc(bytes);
    return *out ? COVEY_OK : error_system("cannot allocate a buffer of %zu bytes", bytes);
}

static covey_status host_copy(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
    return COVEY_OK;
}

static covey_status host_drain(void)
{
    return COVEY_OK;
}

const struct memory host_memory = {
    .name = "host",
    .capacity = host_capacity,
    .allocate = host_allocate,
    .release = free,
    .copy = host_copy,
    .drain = host_drain,
};
