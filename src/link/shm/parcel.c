/* Slots for messages: fixed ones, which come back in any order. Eager and roomy parcels may be kept
 * by a rank that has no receive for them yet; bulk parcels go only to a rank that reads them at
 * once. No rank gets all bulk ones, so that a frozen one holds up no other. */
#include "link/link.h"

static const struct {
    size_t first, bytes;
    unsigned count;
} classes[PARCEL_CLASSES] = {
    [PARCEL_EAGER] = {0, LINK_EAGER_BYTES, LINK_EAGER_PARCELS},
    [PARCEL_BULK] = {LINK_PARCELS_BYTES(EAGER), LINK_BULK_BYTES, LINK_BULK_PARCELS},
    [PARCEL_ROOMY] = {LINK_PARCELS_BYTES(EAGER) + LINK_PARCELS_BYTES(BULK), LINK_ROOMY_BYTES,
                      LINK_ROOMY_PARCELS},
};

static char *parcel_data(const struct link *link, enum parcel_class parcel_class, unsigned index)
{
    size_t stride = CACHE_PAIR + classes[parcel_class].bytes;
    return link->parcels + classes[parcel_class].first + index * stride + CACHE_PAIR;
}

static bool is_held_by(const struct link *link, unsigned index, int peer)
{
    return link->bulk_readers[index] == peer &&
           atomic_load(area_loan_word(parcel_data(link, PARCEL_BULK, index)));
}

/* Whether two are not the peer's. Each look may fetch a cache line, so it starts with the oldest.
 */
static bool has_bulk_to_spare(const struct link *link, int peer)
{
    unsigned others = 0;
    for (unsigned i = 0; i < LINK_BULK_PARCELS && others < 2; i++)
        others += !is_held_by(link, (link->next_parcel[PARCEL_BULK] + i) % LINK_BULK_PARCELS, peer);
    return others == 2;
}

bool link_reserve_parcel(struct link *link, struct link_out *out, enum parcel_class parcel_class,
                         struct link_slot *slot)
{
    if (!link_has_credit(link, out) ||
        (parcel_class == PARCEL_BULK && !has_bulk_to_spare(link, out->peer)))
        return false;
    unsigned count = classes[parcel_class].count;
    for (unsigned tried = 0; tried < count; tried++) {
        unsigned index = (link->next_parcel[parcel_class] + tried) % count;
        char *data = parcel_data(link, parcel_class, index);
        if (atomic_load_explicit(area_loan_word(data), memory_order_acquire))
            continue;
        atomic_store_explicit(area_loan_word(data), 1, memory_order_relaxed);
        link->next_parcel[parcel_class] = index + 1;
        if (parcel_class == PARCEL_BULK)
            link->bulk_readers[index] = out->peer;
        *slot = (struct link_slot){.data = data, .place = link_place_of(link, data)};
        link_take_turn(out, slot);
        return true;
    }
    return false;
}

void link_claim_parcel(const struct link *link, enum parcel_class parcel_class, size_t bytes)
{
    unsigned index = link->next_parcel[parcel_class] % classes[parcel_class].count;
    char *data = parcel_data(link, parcel_class, index);
    for (char *line = data - CACHE_LINE; line < data + bytes; line += CACHE_LINE)
        prefetch_for_writing(line);
    if (parcel_class == PARCEL_BULK) /* for has_bulk_to_spare */
        prefetch_for_writing(
            area_loan_word(parcel_data(link, PARCEL_BULK, (index + 1) % LINK_BULK_PARCELS)));
}

void link_recall_parcels(struct link *link, int peer)
{
    for (unsigned index = 0; index < LINK_BULK_PARCELS; index++)
        if (link->bulk_readers[index] == peer)
            atomic_store(area_loan_word(parcel_data(link, PARCEL_BULK, index)), 0);
}

bool link_lends_to(const struct link *link, int peer)
{
    for (unsigned index = 0; index < LINK_BULK_PARCELS; index++)
        if (is_held_by(link, index, peer))
            return true;
    return false;
}
