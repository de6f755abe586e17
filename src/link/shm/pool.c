/* Slots for collectives, cut from one circle of memory. A lease notes what frees each slot, and is
 * looked at only when the circle comes round to it, which is mostly long after. */
#include "link/shm/pool.h"

#include <stdlib.h>

#define LEAST_FOOTPRINT (64 * KIB)
#define LEASES_PER_RANK 16 /* more than any plan's window holds */

struct link_lease {
    uint64_t start;
    struct link_out *out; /* NULL for a loan */
    uint64_t message;     /* free once `out` has released this many */
};

bool pool_open(struct link_pool *pool, char *bytes, int ranks)
{
    size_t leases = LINK_FANOUT_CELLS;
    while (leases <= LEASES_PER_RANK * (size_t)ranks)
        leases *= 2;
    *pool = (struct link_pool){
        .bytes = bytes,
        .footprint = LINK_POOL_BYTES,
        .leases = malloc(leases * sizeof *pool->leases),
        .lease_mask = leases - 1,
    };
    return pool->leases;
}

void pool_close(struct link_pool *pool)
{
    free(pool->leases);
    pool->leases = NULL;
}

void link_set_footprint(struct link *link, size_t bytes)
{
    link->pool.footprint = min_size(max_size(bytes, LEAST_FOOTPRINT), LINK_POOL_BYTES);
}

static bool lease_ended(const struct link *link, const struct link_lease *lease)
{
    struct link_out *out = lease->out;
    if (!out) {
        char *data = link->pool.bytes + lease->start % LINK_POOL_BYTES + CACHE_LINE;
        return !atomic_load_explicit(area_loan_word(data), memory_order_acquire);
    }
    if (out->released < lease->message)
        link_refresh(link, out);
    return out->released >= lease->message;
}

/* Ends the leases that stand in the way of a new one up to `end`. */
static bool make_room(struct link *link, uint64_t end)
{
    struct link_pool *pool = &link->pool;
    for (; pool->oldest != pool->newest; pool->oldest++) {
        const struct link_lease *lease = &pool->leases[pool->oldest & pool->lease_mask];
        if (lease->start + LINK_POOL_BYTES >= end &&
            pool->newest - pool->oldest <= pool->lease_mask)
            break;
        if (!lease_ended(link, lease))
            return false;
    }
    return true;
}

char *link_pool_take(struct link *link, struct link_out *out, size_t bytes, bool loan)
{
    struct link_pool *pool = &link->pool;
    size_t front = loan ? CACHE_LINE : 0;
    size_t whole = front + round_up(bytes, CACHE_LINE);
    assert(whole <= pool->footprint);
    uint64_t start = pool->next;
    if (start % LINK_POOL_BYTES + whole > pool->footprint)
        start = round_up(start, LINK_POOL_BYTES);
    if (!make_room(link, start + whole))
        return NULL;

    pool->leases[pool->newest++ & pool->lease_mask] =
        (struct link_lease){start, loan ? NULL : out, out->reserved + 1};
    pool->next = start + whole;
    char *data = pool->bytes + start % LINK_POOL_BYTES + front;
    if (loan)
        atomic_store_explicit(area_loan_word(data), 1, memory_order_relaxed);
    return data;
}

/* The channel that holds up a refused reserve on `out`. Nobody knows who has a loan. */
static struct link_out *bottleneck(const struct link *link, struct link_out *out)
{
    if (out->reserved - out->released == out->capacity)
        return out;
    const struct link_pool *pool = &link->pool;
    return pool->oldest == pool->newest ? NULL : pool->leases[pool->oldest & pool->lease_mask].out;
}

int link_awaited(const struct link *link, struct link_out *out)
{
    out = bottleneck(link, out);
    return out ? out->peer : -1;
}

const struct signature *link_awaited_header(const struct link *link, struct link_out *out)
{
    out = bottleneck(link, out);
    if (!out)
        return NULL;
    uint64_t oldest = out->released;
    link_refresh(link, out);
    const struct link_cell *cell = &out->cells[link_position((uint32_t)oldest, out->capacity)];
    bool published = atomic_load(&cell->stamp) == (uint32_t)oldest + 1;
    return published && out->released == oldest ? &cell->signature : NULL;
}
