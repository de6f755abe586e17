#include "rail/ofi/pool.h"

#include <stdlib.h>

#include "base/error.h"
#include "rail/pages.h"

struct op_block {
    struct list node;
    char *buffers;
    struct op ops[];
};

void op_pool_init(struct op_pool *pool, struct regions *regions, size_t bytes, size_t per_block,
                  uint64_t access)
{
    *pool = (struct op_pool){.regions = regions,
                             .bytes = bytes,
                             .per_block = per_block,
                             .access = access,
                             .free = LIST_INIT(pool->free),
                             .blocks = LIST_INIT(pool->blocks)};
}

static void free_block(const struct op_pool *pool, struct op_block *block)
{
    pages_give(block->buffers, pool->bytes * pool->per_block);
    free(block);
}

void op_pool_destroy(struct op_pool *pool)
{
    if (pool->regions)
        list_each (struct op_block, block, &pool->blocks, node)
            free_block(pool, block);
}

static covey_status grow(struct op_pool *pool)
{
    size_t bytes = pool->bytes * pool->per_block;
    struct registration *region = NULL;
    struct op_block *block = calloc(1, sizeof *block + pool->per_block * sizeof(struct op));
    if (!block || (bytes && !(block->buffers = pages_take(bytes)))) {
        free(block);
        return error_no_memory();
    }
    covey_status status =
        bytes ? region_get(pool->regions, block->buffers, bytes, pool->access, &region) : COVEY_OK;
    if (status != COVEY_OK) {
        free_block(pool, block);
        return status;
    }
    list_append(&pool->blocks, &block->node);
    for (size_t i = 0; i < pool->per_block; i++) {
        block->ops[i] = (struct op){.pool = pool,
                                    .data = bytes ? block->buffers + i * pool->bytes : NULL,
                                    .descriptor = region_descriptor(region)};
        list_append(&pool->free, &block->ops[i].node);
    }
    return COVEY_OK;
}

struct op *op_take(struct op_pool *pool)
{
    if (list_empty(&pool->free) && grow(pool) != COVEY_OK)
        return NULL;
    return CONTAINER(list_pop(&pool->free), struct op, node);
}

void op_give(struct op *op)
{
    if (op)
        list_append(op->pool->free.next, &op->node);
}
