/* A link lends slots between ranks: reserve, publish, peek, release. The executor reduces straight
 * out of one slot into the next. Channels keep order, make data visible before its notice, have
 * bounded credit, and never block: a verb that cannot act yet says so, and the rank's bell rings
 * when that may have changed.
 *
 * This is the shared-memory link, between the ranks of a host; remote.h has the other. A channel is
 * a ring of cells with one writer. A cell holds the notice, the signature and small payloads;
 * larger ones lie in the sender's pool. Readers count what they have released in their own memory,
 * and a sender looks only when it runs short. So a small message costs one cache line, and the
 * verbs on its path are inline.
 *
 * One thread at a time uses the collective channels and the pool, and one the message channels and
 * the parcels. */
#ifndef LINK_LINK_H
#define LINK_LINK_H

#include "base/cpu.h"
#include "link/shm/area.h"
#include "trace/trace.h"

struct link_out {
    struct link_cell *cells, *next; /* `next` is the next reserve's */
    uint64_t reserved, released;    /* messages so far; `released` as of the last look */
    uint32_t capacity;
    int peer; /* the reader; for the fan-out, the slowest one as of the last look */
    const _Atomic uint64_t *count; /* the reader's; for the fan-out, seat 0's */
    struct bell *bell;             /* the reader's; NULL for the fan-out */
    uint8_t long_sends, farness;   /* see link_is_far */
};

struct link_in {
    const struct link_cell *cells;
    uint64_t taken, released;
    uint32_t capacity;
    int peer;
    _Atomic uint64_t *count;
    struct bell *bell;
};

struct link_peer {
    struct link_out direct_out, message_out;
    struct link_in direct_in, fanout_in, message_in;
    /* Messages that came without a parcel and still wait: this rank's at the peer, and the peer's.
     */
    const _Atomic uint32_t *kept_there;
    _Atomic uint32_t *kept_here;
    /* See post_invite: the peer's to this rank, and this rank's. */
    const _Atomic uint64_t *invited;
    _Atomic uint64_t *invites;
};

/* A message's data, between reserve and publish or between take and release. */
struct link_slot {
    char *data;
    uint32_t place; /* as in the cell */
    uint32_t stamp;
    struct link_cell *cell;  /* that will announce it */
    struct link_in *channel; /* that it came by */
    bool is_far;             /* it is fresh, and better written around the cache */
};

/* Hands out the pool's bytes in a circle, and takes them back in the same order. */
struct link_pool {
    char *bytes;
    uint64_t next;    /* counts every lap as LINK_POOL_BYTES, however early it turned */
    size_t footprint; /* where a lap turns */
    struct link_lease *leases;
    uint64_t oldest, newest, lease_mask;
};

enum parcel_class { PARCEL_EAGER, PARCEL_BULK, PARCEL_ROOMY, PARCEL_CLASSES };

struct link {
    const struct trace *trace;
    char *areas;
    size_t area_bytes;
    struct link_out fanout;
    struct link_peer *peers; /* by seat */
    struct link_pool pool;
    char *parcels;
    unsigned next_parcel[PARCEL_CLASSES];
    int bulk_readers[LINK_BULK_PARCELS];
};

/* `areas` holds a zeroed area of at least link_area_bytes for each seat. Waits for nobody. */
covey_status link_open(struct link *link, const struct trace *trace, char *areas,
                       size_t area_bytes);
void link_close(struct link *link);

static inline struct link_peer *link_peer(const struct link *link, int rank)
{
    return &link->peers[mates_seat(&link->trace->mates, rank)];
}

/* Asks the pool to cycle through about this many bytes, since fewer stay in cache. */
void link_set_footprint(struct link *link, size_t bytes);

/* Whose release a refused reserve on `out` needs, or -1 if that is not known. */
int link_awaited(const struct link *link, struct link_out *out);
/* The header of the message whose release it needs, as of now, or NULL if that is not known. */
const struct signature *link_awaited_header(const struct link *link, struct link_out *out);

/* Whether a slot of that length reaches the channel's reader sooner through memory than from cache
 * to cache. A virtual machine does not tell where its cores lie, and moves them, so this is timed
 * now and then. */
#define LINK_FAR_BYTES (8 * KIB)
bool link_is_far(const struct link *link, struct link_out *out);

/* The slow parts of the inline verbs. */
bool link_refresh(const struct link *link, struct link_out *out);
char *link_pool_take(struct link *link, struct link_out *out, size_t bytes, bool loan);

static ALWAYS_INLINE bool link_has_credit(const struct link *link, struct link_out *out)
{
    return LIKELY(out->reserved - out->released < out->capacity) || link_refresh(link, out);
}

/* A permutation of the ring with no steady stride. Else the reader's prefetcher would fetch cells
 * before they are written, and the writer would have to take each one back. */
static ALWAYS_INLINE uint32_t link_position(uint32_t message, uint32_t capacity)
{
    uint32_t i = message & (capacity - 1);
    return i * (2 * i + 37) & (capacity - 1);
}

/* The channel must have credit. */
static ALWAYS_INLINE void link_take_turn(struct link_out *out, struct link_slot *slot)
{
    slot->cell = out->next;
    slot->stamp = (uint32_t)++out->reserved;
    out->next = &out->cells[link_position(slot->stamp, out->capacity)];
}

static ALWAYS_INLINE uint32_t link_place_of(const struct link *link, const char *data)
{
    return (uint32_t)((size_t)(data - link->areas) / CACHE_LINE);
}

/* Takes the channel's next turn, with room for `bytes`. The reader of a loan may write into it and
 * relay it; whoever holds it last calls link_return. */
static ALWAYS_INLINE bool link_reserve(struct link *link, struct link_out *out, size_t bytes,
                                       bool loan, struct link_slot *slot)
{
    if (!link_has_credit(link, out))
        return false;
    slot->is_far = false;
    if (bytes <= LINK_INLINE_BYTES && !loan) {
        slot->data = out->next->payload;
        slot->place = 0;
    } else {
        /* Before the pool looks at the count that this would time. */
        slot->is_far = bytes >= LINK_FAR_BYTES && !loan && link_is_far(link, out);
        slot->data = link_pool_take(link, out, bytes, loan);
        if (!slot->data)
            return false;
        slot->place = link_place_of(link, slot->data);
    }
    link_take_turn(out, slot);
    return true;
}

/* Takes the channel's next turn for a loan that this rank has received. */
static ALWAYS_INLINE bool link_reserve_relay(struct link *link, struct link_out *out,
                                             struct link_slot *slot)
{
    if (!link_has_credit(link, out))
        return false;
    link_take_turn(out, slot);
    return true;
}

/* Takes a message channel's next turn with a parcel: a loan that may come back in any order, so
 * that one which is kept holds up no other. */
bool link_reserve_parcel(struct link *link, struct link_out *out, enum parcel_class parcel_class,
                         struct link_slot *slot);
/* Takes the lines of the next parcel from whoever read them last, so that writing them waits for no
 * other core. */
void link_claim_parcel(const struct link *link, enum parcel_class parcel_class, size_t bytes);
/* Whether the peer holds a bulk parcel. */
bool link_lends_to(const struct link *link, int peer);
/* Takes back the bulk parcels of a rank that will never touch them again. */
void link_recall_parcels(struct link *link, int peer);

static ALWAYS_INLINE void link_publish(const struct link *link, const struct link_out *out,
                                       const struct link_slot *slot,
                                       const struct signature *signature)
{
    struct link_cell *cell = slot->cell;
    cell->signature.sequence = signature->sequence;
    cell->signature.count = signature->count;
    cell->signature.manner = signature->manner;
    cell->place = slot->place;
    /* Orders the payload and the header before the notice. */
    atomic_store_explicit(&cell->stamp, slot->stamp, memory_order_release);
    prefetch_for_writing(out->next);
    if (out->bell)
        bell_ring(out->bell);
    else
        trace_ring_others(link->trace);
}

static ALWAYS_INLINE const struct link_cell *link_next_cell(const struct link_in *in)
{
    return &in->cells[link_position((uint32_t)in->taken, in->capacity)];
}

/* The channel's next message, or NULL if `spins` more polls bring none. Its header is to be checked
 * before link_take. */
static ALWAYS_INLINE const struct link_cell *link_peek(const struct link_in *in, unsigned spins)
{
    const struct link_cell *cell = link_next_cell(in);
    uint32_t stamp = (uint32_t)in->taken + 1;
    for (unsigned poll = 0; atomic_load_explicit(&cell->stamp, memory_order_acquire) != stamp;
         poll++) {
        if (poll == spins)
            return NULL;
        spin_pause();
    }
    return cell;
}

static ALWAYS_INLINE char *link_data_of(const struct link *link, const struct link_cell *cell)
{
    return cell->place ? link->areas + (size_t)cell->place * CACHE_LINE : (char *)cell->payload;
}

static ALWAYS_INLINE void link_take(const struct link *link, struct link_in *in,
                                    const struct link_cell *cell, struct link_slot *slot)
{
    in->taken++;
    slot->place = cell->place;
    slot->data = link_data_of(link, cell);
    slot->channel = in;
}

/* Gives back the oldest message taken from the channel, and its data unless that is a loan. */
static ALWAYS_INLINE void link_release(struct link_in *in)
{
    /* Orders this rank's reads of the message before the sender's reuse of it. */
    atomic_store_explicit(in->count, ++in->released, memory_order_release);
    bell_ring(in->bell);
}

/* Gives a loan or a parcel back to its owner. */
void link_return(const struct link *link, const struct link_slot *slot);

#endif
