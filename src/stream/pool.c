#include "stream/pool.h"

#include <sched.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "stream/seat.h"

#define PATIENCE (100 * MILLISECOND)
#define PATIENT_ATTEMPTS 3

enum growth { GROWTH_NONE, GROWTH_OFFERED, GROWTH_MAPPED, GROWTH_FAILED };

/* The verdict is a sequence number. Without this bit, calls up to it use the small pools; with it,
 * calls from it on use the large ones. The first rank to come to a call decides for all. */
#define LARGE_FROM (UINT64_C(1) << 63)

static_assert(sizeof(struct tally) <= TALLY_BYTES, "the racks follow the tally");

size_t pools_header_bytes(const struct pools *pools)
{
    return round_up(TALLY_BYTES + pools->lanes * sizeof(struct rack), KIB);
}

covey_status pool_make(struct seat *seat, struct pool *pool, struct pool_offer *out)
{
    void *memory = NULL;
    TRY(device_allocate(pool->bytes, &memory));
    pool->bases[seat->trace->rank] = memory;
    seat->pools.held += pool->bytes;
    pool->owned = 1U << seat->trace->rank;
    *out = (struct pool_offer){.address = memory, .device = seat->device};
    return seat->path == PATH_MEET ? COVEY_OK : device_export(memory, &out->handle);
}

covey_status pool_map(struct seat *seat, struct pool *pool, int rank,
                      const struct pool_offer *offer)
{
    void *memory = offer->address;
    if (pool->bases[rank])
        return COVEY_OK;
    if (!member_shares_process(seat->engine->member, rank)) {
        TRY(device_import(&offer->handle, &memory));
        pool->imported |= 1U << rank;
    } else if (offer->device != seat->device) {
        TRY(device_befriend(offer->device));
    }
    pool->bases[rank] = memory;
    return COVEY_OK;
}

static void pool_free(struct pool *pool)
{
    for (int rank = 0; rank < SCRIPT_RANKS; rank++) {
        if (pool->imported >> rank & 1)
            device_unimport(pool->bases[rank]);
        if (pool->owned >> rank & 1)
            device_free(pool->bases[rank]);
    }
    *pool = (struct pool){0};
}

void pools_free(struct pools *pools)
{
    pool_free(&pools->small);
    pool_free(&pools->large);
}

/* ---- Growing ---- */

/* Goes as far as the others' offers allow. */
static covey_status grow_own(struct seat *seat)
{
    struct station *own = seat_station(seat);
    if (own->growth == GROWTH_NONE) {
        TRY(pool_make(seat, &seat->pools.large, &own->large));
        own->growth = GROWTH_OFFERED;
    }
    for (int rank = 0; rank < seat->trace->size; rank++) {
        const struct station *station = &seat->commons->stations[rank];
        uint32_t growth = station->growth;
        if (growth == GROWTH_NONE || growth == GROWTH_FAILED)
            return COVEY_OK;
        TRY(pool_map(seat, &seat->pools.large, rank, &station->large));
    }
    own->growth = GROWTH_MAPPED;
    return COVEY_OK;
}

/* How far all ranks have come. */
static enum growth grow(struct seat *seat)
{
    struct station *own = seat_station(seat);
    if (own->growth < GROWTH_MAPPED && grow_own(seat) != COVEY_OK) {
        own->growth = GROWTH_FAILED;
        log_rank(LOG_WARN, seat->trace, "long calls will be slow without COVEY_GPU_STAGING: %s",
                 covey_last_error());
    }
    enum growth all = GROWTH_MAPPED;
    for (int rank = 0; rank < seat->trace->size && all != GROWTH_FAILED; rank++) {
        enum growth growth = seat->commons->stations[rank].growth;
        all = growth == GROWTH_MAPPED ? all : growth;
    }
    return all;
}

bool pools_grow(struct seat *seat, uint64_t sequence)
{
    uint64_t verdict = seat->commons->verdict;
    if (!(verdict & LARGE_FROM)) {
        int64_t deadline = clock_now() + (seat->pools.attempts++ < PATIENT_ATTEMPTS) * PATIENCE;
        enum growth growth;
        while ((growth = grow(seat)) < GROWTH_MAPPED && clock_now() < deadline &&
               seat->commons->verdict < sequence)
            sched_yield();
        uint64_t mine = growth == GROWTH_MAPPED ? sequence | LARGE_FROM : sequence;
        while (verdict < sequence &&
               !atomic_compare_exchange_weak(&seat->commons->verdict, &verdict, mine))
            ;
        verdict = seat->commons->verdict;
    }
    return verdict & LARGE_FROM && sequence >= (verdict & ~LARGE_FROM);
}
