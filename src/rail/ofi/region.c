#include "rail/ofi/region.h"

#include <rdma/fi_endpoint.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/gpu.h"
#include "base/text.h"
#include "rail/ofi/library.h"

#define KEYS_TRIED 64
#define BY_DMABUF (UINT64_C(1) << 40)

/* With that flag, it takes the place of the iovec. */
struct dmabuf {
    int fd;
    uint64_t offset;
    size_t bytes;
    uintptr_t base;
};

void regions_init(struct regions *regions, const struct fi_info *info, struct fid_domain *domain,
                  struct fid_ep *endpoint, uint64_t first_key)
{
    *regions = (struct regions){info, domain, endpoint, LIST_INIT(regions->all), first_key};
}

static bool demands(const struct regions *regions, int mode)
{
    return regions->info->domain_attr->mr_mode & mode;
}

/* Some providers refuse while the region's endpoint is open. Then it stays, but serves nobody. */
static void close_region(struct registration *region)
{
    region->memory.bytes = 0;
    if (ofi_is_halted() || fi_close(&region->mr->fid) != 0)
        return;
    list_remove(&region->node);
    free(region);
}

void regions_close(struct regions *regions)
{
    if (regions->domain)
        list_each (struct registration, region, &regions->all, node)
            close_region(region);
}

static covey_status report_refusal(const struct stretch *memory, int result)
{
    char sentence[300];
    struct text text = TEXT(sentence);
    struct rlimit locked;
    text_add_bytes(&text, memory->bytes);
    text_add(&text, "%s cannot be registered with the NIC (%s)",
             memory->is_on_gpu ? " of a GPU" : "", libfabric.strerror(-result));
    if (memory->is_on_gpu) {
        text_add(&text,
                 "; that takes dmabuf and libfabric 1.20, or the kernel module " GPU_PEER_MODULE);
    } else if (result == -FI_ENOMEM || result == -FI_EPERM) {
        text_add(&text, "; raise the limit on locked memory");
        if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur != RLIM_INFINITY) {
            text_add(&text, " from ");
            text_add_bytes(&text, locked.rlim_cur);
        }
        text_add(&text, " with `ulimit -l unlimited`");
    }
    return error_set(COVEY_ERR_SYSTEM, "%s", sentence);
}

/* A dmabuf that is refused is no loss where the kernel has a module for peers' memory. */
static int register_memory(struct regions *regions, struct registration *region, uint64_t key)
{
    const struct stretch *memory = &region->memory;
    if (!memory->is_on_gpu)
        return fi_mr_reg(regions->domain, memory->start, memory->bytes, region->access, 0, key, 0,
                         &region->mr, NULL);
    struct iovec range = {memory->start, memory->bytes};
    struct dmabuf dmabuf = {memory->dmabuf, memory->dmabuf_offset, memory->bytes,
                            (uintptr_t)memory->start - memory->dmabuf_offset};
    WITH_ROOM(struct fi_mr_attr) attributes = {{0}};
    attributes.it = (struct fi_mr_attr){.mr_iov = (const void *)&dmabuf,
                                        .iov_count = 1,
                                        .access = region->access,
                                        .requested_key = key,
                                        .iface = GPU_FI_IFACE,
                                        .device.GPU_FI_DEVICE = memory->gpu};
    if (memory->has_dmabuf && libfabric.api >= LIBFABRIC_WITH_DMABUF) {
        int result = fi_mr_regattr(regions->domain, &attributes.it, BY_DMABUF, &region->mr);
        if (result == 0 || result == -FI_ENOKEY)
            return result;
    }
    attributes.it.mr_iov = &range;
    return fi_mr_regattr(regions->domain, &attributes.it, 0, &region->mr);
}

static int enrol(struct regions *regions, struct registration *region)
{
    size_t key_bytes = regions->info->domain_attr->mr_key_size;
    uint64_t mask = key_bytes && key_bytes < 8 ? (UINT64_C(1) << 8 * key_bytes) - 1 : INT64_MAX;
    int result = -FI_ENOKEY;
    for (int i = 0; i < KEYS_TRIED && result == -FI_ENOKEY; i++) {
        uint64_t key = demands(regions, FI_MR_PROV_KEY) ? 0 : regions->next_key++ & mask;
        result = register_memory(regions, region, key);
    }
    if (result || !demands(regions, FI_MR_ENDPOINT))
        return result;
    if ((result = fi_mr_bind(region->mr, &regions->endpoint->fid, 0)) ||
        (result = fi_mr_enable(region->mr)))
        fi_close(&region->mr->fid);
    return result;
}

static struct registration *find(struct regions *regions, const struct stretch *wanted,
                                 uint64_t access)
{
    list_each (struct registration, region, &regions->all, node) {
        const struct stretch *has = &region->memory;
        uintptr_t offset = (uintptr_t)wanted->start - (uintptr_t)has->start;
        if (offset < has->bytes && wanted->bytes <= has->bytes - offset &&
            has->is_on_gpu == wanted->is_on_gpu && (region->access & access) == access)
            return region;
    }
    return NULL;
}

covey_status region_get_any(struct regions *regions, const struct stretch *memory, uint64_t access,
                            struct registration **out)
{
    *out = NULL;
    if (!(access & (FI_REMOTE_WRITE | FI_REMOTE_READ)) && !demands(regions, FI_MR_LOCAL) &&
        !memory->is_on_gpu)
        return COVEY_OK;
    struct registration *region = find(regions, memory, access);
    if (!region) {
        if (!(region = malloc(sizeof *region)))
            return error_no_memory();
        *region = (struct registration){LIST_INIT(region->node), NULL, *memory, 0, access};
        int result = enrol(regions, region);
        if (result) {
            free(region);
            return report_refusal(memory, result);
        }
    }
    list_remove(&region->node);
    list_append(regions->all.next, &region->node);
    region->users++;
    *out = region;
    return COVEY_OK;
}

covey_status region_get(struct regions *regions, const void *start, size_t bytes, uint64_t access,
                        struct registration **out)
{
    return region_get_any(regions, &(struct stretch){.start = (char *)start, .bytes = bytes},
                          access, out);
}

void region_put(struct registration *region)
{
    if (region && --region->users == 0)
        close_region(region);
}

void *region_descriptor(const struct registration *region)
{
    return region ? fi_mr_desc(region->mr) : NULL;
}

uint64_t region_address(const struct regions *regions, const struct registration *region,
                        const char *place)
{
    return demands(regions, FI_MR_VIRT_ADDR) ? (uintptr_t)place
                                             : (uint64_t)(place - region->memory.start);
}
