/* Connects the channels' ends, and keeps their credit. Ranks go by their seats here. */
#include <stdlib.h>

#include "base/error.h"
#include "base/ticks.h"
#include "link/shm/pool.h"

#define SENDS_PER_TIMING 3 /* odd, so that it falls on each message of a call in turn */
#define FAR_TICKS 200 /* some 70 ns; a line takes half that within an island, and twice between */
#define MOST_FARNESS 7

static char *area_of(const struct link *link, int seat)
{
    return link->areas + (size_t)seat * link->area_bytes;
}

static uint32_t capacity_of(enum link_channel kind)
{
    return kind == CHANNEL_FANOUT ? LINK_FANOUT_CELLS : LINK_PAIR_CELLS;
}

static struct link_cell *cells_of(const struct link *link, const struct area_map *map,
                                  enum link_channel kind, int from, int to)
{
    struct link_cell *rings = (void *)(area_of(link, from) + map->cells[kind]);
    return kind == CHANNEL_FANOUT ? rings : rings + (size_t)to * LINK_PAIR_CELLS;
}

/* In the receiver's area, where each sender has one of that size. */
static void *word_of(const struct link *link, size_t words, size_t bytes, int from, int to)
{
    return area_of(link, to) + words + (size_t)from * bytes;
}

static struct link_out channel_to(const struct link *link, const struct area_map *map,
                                  enum link_channel kind, int peer)
{
    int me = link->trace->mates.seat;
    struct link_cell *cells = cells_of(link, map, kind, me, peer);
    return (struct link_out){
        .cells = cells,
        .next = &cells[link_position(0, capacity_of(kind))],
        .capacity = capacity_of(kind),
        .peer = mates_rank(&link->trace->mates, peer),
        .count = word_of(link, map->counts[kind], sizeof(uint64_t), me, peer),
        .bell = kind == CHANNEL_FANOUT ? NULL : &link->trace->records[peer].bell,
    };
}

static struct link_in channel_from(const struct link *link, const struct area_map *map,
                                   enum link_channel kind, int peer)
{
    int me = link->trace->mates.seat;
    return (struct link_in){
        .cells = cells_of(link, map, kind, peer, me),
        .capacity = capacity_of(kind),
        .peer = mates_rank(&link->trace->mates, peer),
        .count = word_of(link, map->counts[kind], sizeof(uint64_t), peer, me),
        .bell = &link->trace->records[peer].bell,
    };
}

covey_status link_open(struct link *link, const struct trace *trace, char *areas, size_t area_bytes)
{
    struct area_map map = area_map(trace->mates.count);
    assert(map.end <= area_bytes &&
           (size_t)trace->mates.count * area_bytes / CACHE_LINE <= UINT32_MAX);
    *link = (struct link){.trace = trace, .areas = areas, .area_bytes = area_bytes};
    link->parcels = area_of(link, trace->mates.seat) + map.parcels;
    link->peers = calloc((size_t)trace->mates.count, sizeof *link->peers);
    if (!link->peers ||
        !pool_open(&link->pool, area_of(link, trace->mates.seat) + map.pool, trace->mates.count)) {
        link_close(link);
        return error_no_memory();
    }
    link->fanout = channel_to(link, &map, CHANNEL_FANOUT, 0);
    for (int peer = 0, me = trace->mates.seat; peer < trace->mates.count; peer++)
        link->peers[peer] = (struct link_peer){
            .direct_out = channel_to(link, &map, CHANNEL_DIRECT, peer),
            .message_out = channel_to(link, &map, CHANNEL_MESSAGE, peer),
            .direct_in = channel_from(link, &map, CHANNEL_DIRECT, peer),
            .fanout_in = channel_from(link, &map, CHANNEL_FANOUT, peer),
            .message_in = channel_from(link, &map, CHANNEL_MESSAGE, peer),
            .kept_there = word_of(link, map.kept, sizeof(uint32_t), me, peer),
            .kept_here = word_of(link, map.kept, sizeof(uint32_t), peer, me),
            .invited = word_of(link, map.invitations, sizeof(uint64_t), me, peer),
            .invites = word_of(link, map.invitations, sizeof(uint64_t), peer, me),
        };
    return COVEY_OK;
}

void link_close(struct link *link)
{
    pool_close(&link->pool);
    free(link->peers);
    link->peers = NULL;
}

static void look_at_all_readers(const struct link *link, struct link_out *out)
{
    const char *count = (const char *)out->count;
    out->released = out->reserved;
    for (int seat = 0; seat < link->trace->mates.count; seat++, count += link->area_bytes) {
        if (seat == link->trace->mates.seat)
            continue;
        uint64_t released = atomic_load_explicit((const _Atomic uint64_t *)(const void *)count,
                                                 memory_order_acquire);
        if (released < out->released) {
            out->released = released;
            out->peer = mates_rank(&link->trace->mates, seat);
        }
    }
}

bool link_refresh(const struct link *link, struct link_out *out)
{
    if (out->bell)
        out->released = atomic_load_explicit(out->count, memory_order_acquire);
    else
        look_at_all_readers(link, out);
    return out->reserved - out->released < out->capacity;
}

static uint64_t time_load(const _Atomic uint64_t *word, uint64_t *value)
{
    finish_loads();
    uint64_t start = ticks_now();
    finish_loads();
    *value = atomic_load_explicit(word, memory_order_acquire);
    finish_loads();
    return ticks_now() - start;
}

/* A count that has changed since the last look has come from its reader's cache. With several
 * readers, one that has fetched a line serves its neighbours, so memory is not tried there. */
bool link_is_far(const struct link *link, struct link_out *out)
{
    const struct mates *mates = &link->trace->mates;
    if (!cpu_has_islands() || (!out->bell && mates->count != 2))
        return false;
    if (++out->long_sends % SENDS_PER_TIMING == 0) {
        size_t offset = out->bell ? 0 : (size_t)!mates->seat * link->area_bytes;
        const _Atomic uint64_t *count = (const void *)((const char *)out->count + offset);
        uint64_t released, fetched = time_load(count, &released);
        bool is_slow = fetched > FAR_TICKS + time_load(count, &(uint64_t){0});
        if (released != out->released)
            out->farness += is_slow ? out->farness < MOST_FARNESS : -(out->farness > 0);
        out->released = released;
    }
    return out->farness > MOST_FARNESS / 2;
}

void link_return(const struct link *link, const struct link_slot *slot)
{
    /* Orders every holder's use of the loan before the owner's reuse of it. */
    atomic_store_explicit(area_loan_word(slot->data), 0, memory_order_release);
    size_t owner = (size_t)(slot->data - link->areas) / link->area_bytes;
    bell_ring(&link->trace->records[owner].bell);
}
