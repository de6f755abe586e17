/* Registered memory: its keys and descriptors, and what they allow. */
#include <inttypes.h>
#include <stdlib.h>

#include "strict/strict.h"
#include "support/dice.h"

/* An odd factor keeps the keys of a domain distinct in any number of bytes. */
static uint64_t nth_key(const struct domain *domain, uint64_t n)
{
    return (domain->key_seed + n * 0x9e3779b97f4a7c15) &
           UINT64_MAX >> (64 - 8 * domain->is->key_size);
}

static bool was_issued(const struct domain *domain, uint64_t key)
{
    for (uint64_t n = 0; n < domain->keys_issued; n++)
        if (nth_key(domain, n) == key)
            return true;
    return false;
}

static bool covers(const struct region *region, uint64_t offset, size_t size)
{
    return offset <= region->size && size <= region->size - offset;
}

static void require_usable(const struct region *region, const struct endpoint *endpoint,
                           const char *user)
{
    REQUIRE(region->enabled, "%s uses a region that is not bound and enabled (FI_MR_ENDPOINT)",
            user);
    REQUIRE(!region->bound || region->bound == endpoint,
            "%s uses a region that is bound to another endpoint", user);
}

static struct region *described_by(struct domain *domain, const void *descriptor, const char *call)
{
    list_each (struct region, region, &domain->regions, link)
        if (region->fid.mem_desc == descriptor)
            return region;
    violation("the descriptor of %s is not that of an open region of its domain", call);
}

struct region *region_of_buffer(struct endpoint *endpoint, const struct op *op, void *descriptor)
{
    if (op->size == 0)
        return NULL;
    if (!descriptor) {
        REQUIRE(!(endpoint->domain->mr_mode & FI_MR_LOCAL), "%s has no descriptor (FI_MR_LOCAL)",
                op->call);
        return NULL;
    }
    struct region *region = described_by(endpoint->domain, descriptor, op->call);
    require_usable(region, endpoint, op->call);
    REQUIRE(covers(region, (uintptr_t)op->buffer - (uintptr_t)region->start, op->size),
            "the descriptor of %s, for %zu bytes at %p, does not cover its %zu bytes at %p",
            op->call, region->size, (void *)region->start, op->size, (void *)op->buffer);
    const char *access = op->flags & FI_WRITE ? "WRITE" : op->flags & FI_SEND ? "SEND" : "RECV";
    REQUIRE(region->access & op->flags & (FI_SEND | FI_RECV | FI_WRITE),
            "the region of %s is registered without FI_%s", op->call, access);
    return region;
}

static char *target_within(struct endpoint *endpoint, struct region *region,
                           const struct header *write)
{
    bool addresses = endpoint->domain->mr_mode & FI_MR_VIRT_ADDR;
    uint64_t offset = write->address - (addresses ? (uintptr_t)region->start : 0);
    require_usable(region, endpoint, "a peer's write");
    REQUIRE(region->access & FI_REMOTE_WRITE,
            "a peer writes to a region that is registered without FI_REMOTE_WRITE");
    REQUIRE(covers(region, offset, write->size),
            "a peer writes %" PRIu64 " bytes to %s 0x%" PRIx64
            ", outside the region of %zu bytes at %p",
            write->size, addresses ? "address" : "offset", write->address, region->size,
            (void *)region->start);
    return region->start + offset;
}

char *region_target(struct endpoint *endpoint, const struct header *write)
{
    list_each (struct region, region, &endpoint->domain->regions, link)
        if (region->key == write->key)
            return target_within(endpoint, region, write);
    REQUIRE(was_issued(endpoint->domain, write->key),
            "a peer writes with key 0x%" PRIx64 ", which this domain never issued", write->key);
    return NULL;
}

static void leave_operations(struct region *region, struct endpoint *endpoint)
{
    list_each (struct op, op, &endpoint->ops, flight) {
        if (op->region != region)
            continue;
        REQUIRE(region->bound, "a region is closed while %s on it is in flight", op->call);
        endpoint->stranded = op->call;
        op->region = NULL;
    }
}

static int region_close(struct fid *fid)
{
    struct region *region = CONTAINER(fid, struct region, fid.fid);
    struct domain *domain = region->domain;
    domain_enter(domain, "fi_close");
    list_each (struct endpoint, endpoint, &domain->endpoints, link)
        leave_operations(region, endpoint);
    list_remove(&region->link);
    domain->children--;
    domain_leave(domain);
    faults_unpin(region->start, region->size);
    free(region);
    return 0;
}

static int region_bind(struct fid *fid, struct fid *to, uint64_t flags)
{
    struct region *region = CONTAINER(fid, struct region, fid.fid);
    struct endpoint *endpoint = CONTAINER(to, struct endpoint, fid.fid);
    domain_enter(region->domain, "fi_mr_bind");
    REQUIRE(region->domain->mr_mode & FI_MR_ENDPOINT, "fi_mr_bind without FI_MR_ENDPOINT");
    REQUIRE(to->fclass == FI_CLASS_EP && endpoint->domain == region->domain && endpoint->wire &&
                !region->bound && !flags,
            "fi_mr_bind takes an unbound region, an enabled endpoint of its domain and no flags");
    region->bound = endpoint;
    domain_leave(region->domain);
    return 0;
}

static int region_control(struct fid *fid, int command, void *argument)
{
    (void)argument;
    struct region *region = CONTAINER(fid, struct region, fid.fid);
    if (command != FI_ENABLE)
        return -FI_ENOSYS;
    domain_enter(region->domain, "fi_mr_enable");
    REQUIRE(region->enabled || region->bound, "fi_mr_enable comes before fi_mr_bind");
    region->enabled = true;
    region->fid.key = region->key;
    domain_leave(region->domain);
    return 0;
}

static struct fi_ops region_basics = {.size = sizeof region_basics,
                                      .close = region_close,
                                      .bind = region_bind,
                                      .control = region_control,
                                      .ops_open = LACKING};

static struct region *add_region(struct domain *domain, const void *buffer, size_t size,
                                 uint64_t access, void *context)
{
    struct region *region = allocate(sizeof *region);
    region->fid.fid = (struct fid){FI_CLASS_MR, context, &region_basics};
    region->domain = domain;
    region->start = (char *)buffer;
    region->size = size;
    region->access = access;
    region->key = nth_key(domain, domain->keys_issued++);
    region->enabled = !(domain->mr_mode & FI_MR_ENDPOINT);
    region->fid.key = region->enabled ? region->key : FI_KEY_NOTAVAIL;
    /* Not a pointer, which a later region could have too. */
    region->fid.mem_desc = (void *)(uintptr_t)dice_mix(domain->key_seed, domain->keys_issued);
    list_append(&domain->regions, &region->link);
    domain->children++;
    return region;
}

static int region_register(struct fid *fid, const void *buffer, size_t size, uint64_t access,
                           uint64_t offset, uint64_t requested_key, uint64_t flags,
                           struct fid_mr **out, void *context)
{
    (void)requested_key;
    struct domain *domain = CONTAINER(fid, struct domain, fid.fid);
    REQUIRE(size && !offset && !flags, "fi_mr_reg takes some bytes, no offset and no flags");
    require_mapped(buffer, size, "fi_mr_reg", "(FI_MR_ALLOCATED)");
    domain_enter(domain, "fi_mr_reg");
    int error = faults_pin(&domain->fabric->faults, buffer, size);
    if (!error)
        *out = &add_region(domain, buffer, size, access, context)->fid;
    domain_leave(domain);
    return error;
}

static int region_register_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                                struct fid_mr **out)
{
    REQUIRE(attr->iov_count == 1, "fi_mr_regattr has %zu buffers, and mr_iov_limit is 1",
            attr->iov_count);
    if (attr->iface != FI_HMEM_SYSTEM)
        return -FI_ENOSYS;
    return region_register(fid, attr->mr_iov->iov_base, attr->mr_iov->iov_len, attr->access,
                           attr->offset, attr->requested_key, flags, out, attr->context);
}

struct fi_ops_mr region_calls = {.size = sizeof region_calls,
                                 .reg = region_register,
                                 .regv = LACKING,
                                 .regattr = region_register_attr};
