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
    REQUIRE(!region_on_gpu(region) || endpoint->caps & FI_HMEM,
            "%s uses CUDA memory on an endpoint whose hints did not ask for FI_HMEM", user);
}

static struct region *described_by(struct domain *domain, const void *descriptor, const char *call)
{
    list_each (struct region, region, &domain->regions, link)
        if (region->fid.mem_desc == descriptor)
            return region;
    violation("the descriptor of %s is not that of an open region of its domain", call);
}

static const char *access_name(uint64_t flags)
{
    return flags & FI_SEND   ? "FI_SEND"
           : flags & FI_RECV ? "FI_RECV"
           : flags & FI_READ ? "FI_READ"
                             : "FI_WRITE";
}

struct region *region_of_buffer(struct endpoint *endpoint, const struct op *op, void *descriptor)
{
    if (op->size == 0)
        return NULL;
    if (!descriptor) {
        REQUIRE(!hmem_is_on_gpu(endpoint->domain, op->buffer),
                "%s has CUDA memory and no descriptor (FI_MR_HMEM)", op->call);
        REQUIRE(!(endpoint->domain->mr_mode & FI_MR_LOCAL), "%s has no descriptor (FI_MR_LOCAL)",
                op->call);
        return NULL;
    }
    struct region *region = described_by(endpoint->domain, descriptor, op->call);
    require_usable(region, endpoint, op->call);
    REQUIRE(covers(region, (uintptr_t)op->buffer - (uintptr_t)region->start, op->size),
            "the descriptor of %s, for %zu bytes at %p, does not cover its %zu bytes at %p",
            op->call, region->size, (void *)region->start, op->size, (void *)op->buffer);
    REQUIRE(region->access & op->flags & (FI_SEND | FI_RECV | FI_READ | FI_WRITE),
            "the region of %s is registered without %s", op->call, access_name(op->flags));
    return region;
}

struct remote_access {
    uint64_t right;
    const char *right_name, *user, *verb, *preposition;
};

static const struct remote_access *kind_of(const struct header *access)
{
    static const struct remote_access writing = {FI_REMOTE_WRITE, "FI_REMOTE_WRITE",
                                                 "a peer's write", "writes", "to"},
                                      reading = {FI_REMOTE_READ, "FI_REMOTE_READ", "a peer's read",
                                                 "reads", "from"};
    return access->flags & FI_WRITE ? &writing : &reading;
}

void region_require_welcome(const struct endpoint *endpoint, const struct header *access)
{
    const struct remote_access *kind = kind_of(access);
    REQUIRE(endpoint->caps & kind->right, "a peer %s %s an endpoint whose hints did not ask for %s",
            kind->verb, kind->preposition, kind->right_name);
    REQUIRE(!endpoint->domain->is->target_knows_initiator || av_holds(endpoint->av, access->from),
            "a peer %s before this target has it in the AV", kind->verb);
}

static char *target_within(struct endpoint *endpoint, struct region *region,
                           const struct header *access)
{
    const struct remote_access *kind = kind_of(access);
    bool addresses = endpoint->domain->mr_mode & FI_MR_VIRT_ADDR;
    uint64_t offset = access->address - (addresses ? (uintptr_t)region->start : 0);
    require_usable(region, endpoint, kind->user);
    REQUIRE(region->access & kind->right, "a peer %s %s a region that is registered without %s",
            kind->verb, kind->preposition, kind->right_name);
    REQUIRE(covers(region, offset, access->size),
            "a peer %s %" PRIu64 " bytes %s %s 0x%" PRIx64
            ", outside the region of %zu bytes at %p",
            kind->verb, access->size, kind->preposition, addresses ? "address" : "offset",
            access->address, region->size, (void *)region->start);
    return region->start + offset;
}

struct region *region_target(struct endpoint *endpoint, const struct header *access, char **start)
{
    list_each (struct region, region, &endpoint->domain->regions, link) {
        if (region->key == access->key) {
            *start = target_within(endpoint, region, access);
            return region;
        }
    }
    REQUIRE(was_issued(endpoint->domain, access->key),
            "a peer %s with key 0x%" PRIx64 ", which this domain never issued",
            kind_of(access)->verb, access->key);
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

/* A GPU's memory does not count as locked. */
static size_t pinned(size_t size, struct gpu_memory memory)
{
    return memory.device == NO_GPU ? size : 0;
}

static int region_close(struct fid *fid)
{
    struct region *region = CONTAINER(fid, struct region, fid.fid);
    struct domain *domain = region->domain;
    domain_enter(domain, "fi_close");
    list_each (struct endpoint, endpoint, &domain->endpoints, link)
        leave_operations(region, endpoint);
    bus_release(region);
    list_remove(&region->link);
    domain->children--;
    domain_leave(domain);
    faults_unpin(region->start, pinned(region->size, region->memory));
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

static struct region *add_region(struct domain *domain, struct iovec bytes,
                                 struct gpu_memory memory, uint64_t access, void *context)
{
    struct region *region = allocate(sizeof *region);
    region->fid.fid = (struct fid){FI_CLASS_MR, context, &region_basics};
    region->domain = domain;
    region->start = bytes.iov_base;
    region->size = bytes.iov_len;
    region->memory = memory;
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

static int enrol(struct domain *domain, const struct fi_mr_attr *attr, struct iovec bytes,
                 struct fid_mr **out)
{
    REQUIRE(bytes.iov_len && !attr->offset, "fi_mr_reg takes some bytes and no offset");
    struct gpu_memory memory = attr->iface == FI_HMEM_CUDA
                                   ? hmem_require_cuda(attr->device.cuda, bytes)
                                   : hmem_require_host(domain, bytes);
    domain_enter(domain, "fi_mr_reg");
    int error = faults_pin(&domain->fabric->faults, bytes.iov_base, pinned(bytes.iov_len, memory));
    if (!error)
        *out = &add_region(domain, bytes, memory, attr->access, attr->context)->fid;
    domain_leave(domain);
    return error;
}

static int region_register(struct fid *fid, const void *buffer, size_t size, uint64_t access,
                           uint64_t offset, uint64_t requested_key, uint64_t flags,
                           struct fid_mr **out, void *context)
{
    (void)requested_key;
    REQUIRE(!flags, "fi_mr_reg takes no flags");
    struct fi_mr_attr attr = {.access = access, .offset = offset, .context = context};
    return enrol(CONTAINER(fid, struct domain, fid.fid), &attr,
                 (struct iovec){(void *)buffer, size}, out);
}

static int region_register_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                                struct fid_mr **out)
{
    struct domain *domain = CONTAINER(fid, struct domain, fid.fid);
    struct iovec bytes;
    int error = hmem_read_request(domain, attr, flags, &bytes);
    return error ? error : enrol(domain, attr, bytes, out);
}

struct fi_ops_mr region_calls = {.size = sizeof region_calls,
                                 .reg = region_register,
                                 .regv = LACKING,
                                 .regattr = region_register_attr};
