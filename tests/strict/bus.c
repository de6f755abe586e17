/* How a NIC reaches the client's memory. Its writes to a GPU are posted: they wait in the domain,
 * in order, until a read from a GPU pushes them ahead of itself.
 */
#include <stdlib.h>
#include <string.h>

#include "strict/strict.h"

#define MOST_POSTED (64 * MIB)

struct posted {
    struct list link;
    struct region *region;
    char *to;
    size_t size;
    char bytes[];
};

static bool is_freed(const struct region *region)
{
    struct gpu_memory now = gpu_memory_at(region->start);
    return now.device != region->memory.device || now.id != region->memory.id;
}

void bus_require_present(const struct region *region, const void *buffer, size_t size,
                         const char *user, const char *when)
{
    if (region_on_gpu(region))
        REQUIRE(!is_freed(region), "the GPU memory of %s, %zu bytes at %p, is freed %s", user, size,
                buffer, when);
    else
        require_mapped(buffer, size, user, when);
}

/* A write to memory that has been freed since would have gone to its old pages. */
static void release_oldest(struct domain *domain)
{
    struct posted *write = CONTAINER(list_pop(&domain->posted), struct posted, link);
    if (!is_freed(write->region))
        gpu_copy(write->region->memory.device, write->to, write->bytes, write->size);
    write->region->posted--;
    domain->posted_bytes -= write->size;
    free(write);
}

static void post_write(struct region *region, char *to, const void *from, size_t size)
{
    struct domain *domain = region->domain;
    struct posted *write = malloc(sizeof *write + size);
    REQUIRE(write, "out of memory");
    *write = (struct posted){.region = region, .to = to, .size = size};
    memcpy(write->bytes, from, size);
    list_append(&domain->posted, &write->link);
    region->posted++;
    domain->posted_bytes += size;
    while (domain->posted_bytes > MOST_POSTED)
        release_oldest(domain);
}

void bus_write(struct region *region, char *to, const void *from, size_t size, const char *user,
               const char *when)
{
    if (size == 0)
        return;
    bus_require_present(region, to, size, user, when);
    if (region_on_gpu(region))
        post_write(region, to, from, size);
    else
        memcpy(to, from, size);
}

void bus_read(struct region *region, void *to, const char *from, size_t size, const char *user,
              const char *when)
{
    if (size == 0)
        return;
    bus_require_present(region, from, size, user, when);
    if (!region_on_gpu(region)) {
        memcpy(to, from, size);
        return;
    }
    while (!list_empty(&region->domain->posted))
        release_oldest(region->domain);
    gpu_copy(region->memory.device, to, from, size);
}

void bus_release(struct region *region)
{
    while (region->posted)
        release_oldest(region->domain);
}
