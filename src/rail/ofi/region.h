/* The registration cache of one endpoint. A region is shared by all whose range and access it
 * covers, and is closed with its last user. So no entry outlives its memory, and an address that
 * is freed and used again is never mistaken. */
#ifndef RAIL_OFI_REGION_H
#define RAIL_OFI_REGION_H

#include <rdma/fi_domain.h>

#include "base/list.h"

struct region {
    struct list node;
    struct fid_mr *mr;
    const char *start;
    size_t bytes, users;
    uint64_t access;
};

struct regions {
    const struct fi_info *info;
    struct fid_domain *domain;
    struct fid_ep *endpoint;
    struct list all; /* the latest used first */
    uint64_t next_key;
};

/* `first_key` is where the keys begin, if they are ours to choose. */
void regions_init(struct regions *regions, const struct fi_info *info, struct fid_domain *domain,
                  struct fid_ep *endpoint, uint64_t first_key);
/* Closes what it can, whoever still uses it. */
void regions_close(struct regions *regions);

/* Gives NULL with success for local access, if the provider needs no region for that. */
covey_status region_get(struct regions *regions, const void *start, size_t bytes, uint64_t access,
                        struct region **out);
/* NULL is accepted by both. */
void region_put(struct region *region);
void *region_descriptor(const struct region *region);

/* What a peer calls the byte at `place`. */
uint64_t region_address(const struct regions *regions, const struct region *region,
                        const char *place);

#endif
