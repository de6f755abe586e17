#include "link/shm/area.h"

#define PAGE (4 * KIB)

static_assert(sizeof(struct link_cell) == CACHE_PAIR, "a cell is one pair of cache lines");

static size_t append(struct area_map *map, size_t bytes, size_t alignment)
{
    size_t start = round_up(map->end, alignment);
    map->end = start + bytes;
    return start;
}

struct area_map area_map(int ranks)
{
    struct area_map map = {.end = 0};
    for (int kind = 0; kind < CHANNEL_KINDS; kind++)
        map.counts[kind] = append(&map, (size_t)ranks * sizeof(uint64_t), CACHE_PAIR);
    map.invitations = append(&map, (size_t)ranks * sizeof(uint64_t), CACHE_PAIR);
    map.kept = append(&map, (size_t)ranks * sizeof(uint32_t), CACHE_PAIR);
    for (int kind = 0; kind < CHANNEL_KINDS; kind++) {
        size_t cells = kind == CHANNEL_FANOUT ? LINK_FANOUT_CELLS : (size_t)ranks * LINK_PAIR_CELLS;
        map.cells[kind] = append(&map, cells * sizeof(struct link_cell), CACHE_PAIR);
    }
    map.pool = append(&map, LINK_POOL_BYTES, PAGE);
    map.parcels = append(
        &map, LINK_PARCELS_BYTES(EAGER) + LINK_PARCELS_BYTES(BULK) + LINK_PARCELS_BYTES(ROOMY),
        PAGE);
    map.end = round_up(map.end, PAGE);
    return map;
}
