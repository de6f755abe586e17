#include "rail/ofi/region.h"

#include <rdma/fi_endpoint.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/text.h"
#include "rail/ofi/library.h"
#include "rail/ofi/ofi.h"

#define KEYS_TRIED 64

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
static void close_region(struct region *region)
{
    region->bytes = 0;
    if (ofi_is_halted() || fi_close(&region->mr->fid) != 0)
        return;
    list_remove(&region->node);
    free(region);
}

void regions_close(struct regions *regions)
{
    if (regions->domain)
        list_each (struct region, region, &regions->all, node)
            close_region(region);
}

static covey_status report_refusal(size_t bytes, int result)
{
    char sentence[300];
    struct text text = TEXT(sentence);
    struct rlimit locked;
    text_add_bytes(&text, bytes);
    text_add(&text, " cannot be registered with the NIC (%s)", libfabric.strerror(-result));
    if (result == -FI_ENOMEM || result == -FI_EPERM) {
        text_add(&text, "; raise the limit on locked memory");
        if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur != RLIM_INFINITY) {
            text_add(&text, " from ");
            text_add_bytes(&text, locked.rlim_cur);
        }
        text_add(&text, " with `ulimit -l unlimited`");
    }
    return error_set(COVEY_ERR_SYSTEM, "%s", sentence);
}

static int enrol(struct regions *regions, struct region *region)
{
    size_t key_bytes = regions->info->domain_attr->mr_key_size;
    uint64_t mask = key_bytes && key_bytes < 8 ? (UINT64_C(1) << 8 * key_bytes) - 1 : INT64_MAX;
    int result = -FI_ENOKEY;
    for (int i = 0; i < KEYS_TRIED && result == -FI_ENOKEY; i++) {
        uint64_t key = demands(regions, FI_MR_PROV_KEY) ? 0 : regions->next_key++ & mask;
        result = fi_mr_reg(regions->domain, region->start, region->bytes, region->access, 0, key, 0,
                           &region->mr, NULL);
    }
    if (result || !demands(regions, FI_MR_ENDPOINT))
        return result;
    if ((result = fi_mr_bind(region->mr, &regions->endpoint->fid, 0)) ||
        (result = fi_mr_enable(region->mr)))
        fi_close(&region->mr->fid);
    return result;
}

static struct region *find(struct regions *regions, const char *start, size_t bytes,
                           uint64_t access)
{
    list_each (struct region, region, &regions->all, node) {
        uintptr_t offset = (uintptr_t)start - (uintptr_t)region->start;
        if (offset < region->bytes && bytes <= region->bytes - offset &&
            (region->access & access) == access)
            return region;
    }
    return NULL;
}

covey_status region_get(struct regions *regions, const void *start, size_t bytes, uint64_t access,
                        struct region **out)
{
    *out = NULL;
    if (!(access & FI_REMOTE_WRITE) && !demands(regions, FI_MR_LOCAL))
        return COVEY_OK;
    struct region *region = find(regions, start, bytes, access);
    if (!region) {
        if (!(region = malloc(sizeof *region)))
            return error_no_memory();
        *region = (struct region){LIST_INIT(region->node), NULL, start, bytes, 0, access};
        int result = enrol(regions, region);
        if (result) {
            free(region);
            return report_refusal(bytes, result);
        }
    }
    list_remove(&region->node);
    list_append(regions->all.next, &region->node);
    region->users++;
    *out = region;
    return COVEY_OK;
}

void region_put(struct region *region)
{
    if (region && --region->users == 0)
        close_region(region);
}

void *region_descriptor(const struct region *region)
{
    return region ? fi_mr_desc(region->mr) : NULL;
}

uint64_t region_address(const struct regions *regions, const struct region *region,
                        const char *place)
{
    return demands(regions, FI_MR_VIRT_ADDR) ? (uintptr_t)place : (uint64_t)(place - region->start);
}
