/* The operations of a port, each with its context area and its buffer. A pool grows by blocks,
 * which are registered once, and never shrinks. */
#ifndef RAIL_OFI_POOL_H
#define RAIL_OFI_POOL_H

#include "rail/ofi/region.h"

struct op {
    struct fi_context2 context; /* the provider's, for as long as the operation is posted */
    struct list node;
    struct op_pool *pool;
    struct flow *flow;   /* that sends it */
    struct fetch *fetch; /* that it is, at a fetcher */
    char *data;
    void *descriptor;
};

struct op_pool {
    struct regions *regions;
    size_t bytes, per_block; /* a buffer may have no bytes */
    uint64_t access;
    struct list free, blocks;
    size_t posted, wanted; /* of receives */
};

void op_pool_init(struct op_pool *pool, struct regions *regions, size_t bytes, size_t per_block,
                  uint64_t access);
/* After the endpoint and the regions are closed. One that is zeroes is accepted. */
void op_pool_destroy(struct op_pool *pool);

/* NULL and the last error if it cannot grow. */
struct op *op_take(struct op_pool *pool);
/* The one given back last is used first, since it is still in cache. NULL is accepted. */
void op_give(struct op *op);

#endif
