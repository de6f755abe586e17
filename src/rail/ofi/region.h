/* The registration cache of one endpoint. A region is shared by all whose range and access it
 * covers, and is closed with its last user. So no entry outlives its memory, and an address that
 * is freed and used again is never mistaken. */
#ifndef RAIL_OFI_REGION_H
#define RAIL_OFI_REGION_H

#include <rdma/fi_domain.h>

#include "rail/ofi/ofi.h"

struct registration {
    struct list node;
    struct fid_mr *mr;
    struct stretch memory;
    size_t users;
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

/* Both give NULL with success for local access to the host's memory, if the provider needs no
 * region for that. */
covey_status region_get_any(struct regions *regions, const struct stretch *memory, uint64_t access,
                            struct registration **out);
covey_status region_get(struct regions *regions, const void *start, size_t bytes, uint64_t access,
                        struct registration **out);
/* NULL is accepted by both. */
void region_put(struct registration *region);
void *region_descriptor(const struct registration *region);

/* What a peer calls the byte at `place`. */
uint64_t region_address(const struct regions *regions, const struct registration *region,
                        const char *place);

#endif
