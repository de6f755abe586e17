#include "link/post.h"

#define CLAIMED_BYTES (2 * KIB)
#define PIECE_BYTES (8 * KIB)

covey_status post_open(struct post *post, struct link *link, struct member *member, copy_fn *copy)
{
    post->link = link;
    post->copy = copy;
    return remote_open(&post->remote, member->mesh, &member->trace, PURPOSE_MESSAGES);
}

void post_close(struct post *post)
{
    remote_close(&post->remote);
}

/* Of eager ones. */
static unsigned parcels_in(size_t bytes)
{
    return (unsigned)max_size(divide_up(bytes, LINK_EAGER_BYTES), 1);
}

void post_refuse(struct post *post, int rank)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    trace_describe_rank(&text, post->remote.trace, rank);
    text_add(&text, " sent rank %d a packet that makes no sense", post->remote.trace->rank);
    trace_fail(post->remote.trace, COVEY_ERR_SYSTEM, cause);
}

/* ---- Sending ---- */

bool post_has_room(struct post *post, int rank)
{
    if (post_is_near(post, rank))
        return link_has_credit(post->link, &link_peer(post->link, rank)->message_out);
    struct remote_channel *channel = remote_channel(&post->remote, rank);
    return channel && remote_has_room(channel, 1);
}

static bool send_tiny(struct post *post, struct link_peer *peer, const struct signature *header,
                      const void *data, size_t bytes)
{
    struct link_slot slot;
    if ((bytes &&
         atomic_load_explicit(peer->kept_there, memory_order_relaxed) >= LINK_EAGER_PARCELS) ||
        !link_reserve(post->link, &peer->message_out, 0, false, &slot))
        return false;
    if (bytes)
        post->copy(&(void *){slot.data}, 1, data, bytes, 0);
    link_publish(post->link, &peer->message_out, &slot, header);
    return true;
}

/* The notice follows the first piece, so the reader copies while the rest is written. */
static void fill_roomy(struct post *post, struct link_out *out, const struct link_slot *slot,
                       const struct signature *header, const char *data, size_t bytes,
                       unsigned hints)
{
    size_t step = bytes > 4 * PIECE_BYTES ? 2 * PIECE_BYTES : PIECE_BYTES;
    for (size_t done = 0; done < bytes; done += step) {
        size_t piece = min_size(bytes - done, step);
        post->copy(&(void *){slot->data + done}, 1, data + done, piece, hints);
        /* Orders the piece before the news of it. */
        atomic_store_explicit(area_filled_word(slot->data), (uint32_t)(done + piece),
                              memory_order_release);
        if (!done)
            link_publish(post->link, out, slot, header);
    }
    bell_ring(out->bell);
}

static bool send_near(struct post *post, int rank, const struct signature *header,
                      enum parcel_class parcel_class, const void *data, size_t bytes)
{
    struct link *link = post->link;
    struct link_out *out = &link_peer(link, rank)->message_out;
    struct link_slot slot;
    if (parcel_class >= PARCEL_NONE)
        return send_tiny(post, link_peer(link, rank), header, data, bytes);
    if (!link_reserve_parcel(link, out, parcel_class, &slot))
        return false;
    unsigned hints = bytes >= LINK_FAR_BYTES && link_is_far(link, out) ? COMBINE_STREAM_LAST : 0;
    if (parcel_class == PARCEL_ROOMY) {
        fill_roomy(post, out, &slot, header, data, bytes, hints);
    } else {
        if (bytes)
            post->copy(&(void *){slot.data}, 1, data, bytes, hints);
        link_publish(link, out, &slot, header);
    }
    link_claim_parcel(link, parcel_class, hints ? 0 : min_size(bytes, CLAIMED_BYTES));
    return true;
}

/* An eager parcel takes the reader's memory until a receive matches it, so they are counted. The
 * count comes back with whatever the reader sends next, at the latest when it accepts an offer.
 * Large ones leave half of the count to small ones. */
bool post_send(struct post *post, int rank, const struct signature *header,
               enum parcel_class parcel_class, const void *data, size_t bytes)
{
    if (post_is_near(post, rank))
        return send_near(post, rank, header, parcel_class, data, bytes);
    struct remote_channel *channel = remote_channel(&post->remote, rank);
    if (channel && bytes > POST_PARCEL_BYTES)
        return remote_write(channel, header, data, bytes);
    if (!channel || !remote_has_room(channel, 1))
        return false;
    unsigned eager = parcel_class == PARCEL_EAGER ? parcels_in(bytes) : 0;
    unsigned most = eager > 1 ? LINK_EAGER_PARCELS / 2 : LINK_EAGER_PARCELS;
    if (channel->lent + eager > most || !remote_send(channel, header, data, bytes))
        return false;
    channel->lent += eager;
    return true;
}

bool post_flush(struct post *post, int rank)
{
    const struct remote_channel *channel =
        post_is_near(post, rank) ? NULL : post->remote.channels[rank];
    if (channel && !list_empty(&channel->backlogged))
        remote_flush(&post->remote);
    return !channel || list_empty(&channel->backlogged);
}

/* ---- Receiving ---- */

const struct signature *post_peek(struct post *post, int rank, bool expected)
{
    if (post_is_near(post, rank)) {
        const struct link_cell *cell = link_peek(&link_peer(post->link, rank)->message_in, 0);
        return cell ? &cell->signature : NULL;
    }
    if (!expected && !mesh_line_if_open(post->remote.mesh, rank, PURPOSE_MESSAGES))
        return NULL;
    struct remote_channel *channel = remote_channel(&post->remote, rank);
    return channel && remote_peek(channel, POST_PARCEL_BYTES) ? &channel->header.signature : NULL;
}

size_t post_long_bytes(const struct post *post, int rank)
{
    const struct remote_channel *channel =
        post_is_near(post, rank) ? NULL : post->remote.channels[rank];
    return channel && channel->header.bytes > POST_PARCEL_BYTES
               ? channel->header.bytes - channel->passed
               : 0;
}

bool post_read(struct post *post, int rank, void *to, size_t bytes)
{
    return remote_read(post->remote.channels[rank], to, bytes);
}

struct parcel post_take(struct post *post, int rank, enum parcel_class parcel_class)
{
    struct parcel parcel = {.parcel_class = parcel_class};
    if (post_is_near(post, rank)) {
        struct link_in *in = &link_peer(post->link, rank)->message_in;
        link_take(post->link, in, link_next_cell(in), &parcel.slot);
        if (parcel_class == PARCEL_TINY)
            memcpy(parcel.tiny, parcel.slot.data, sizeof parcel.tiny);
        else if (parcel_class != PARCEL_NONE) /* its return would hold up the next notice */
            prefetch_for_writing(area_loan_word(parcel.slot.data));
        link_release(in);
        return parcel;
    }
    struct remote_channel *channel = parcel.channel = post->remote.channels[rank];
    bool is_long = post_long_bytes(post, rank);
    parcel.bytes = is_long ? 0 : channel->header.bytes;
    parcel.slot.data = remote_take(channel);
    channel->lent -= (unsigned)min_size(channel->header.returned, channel->lent);
    channel->kept += parcel_class == PARCEL_EAGER ? parcels_in(parcel.bytes) : 0;
    if (channel->kept > LINK_EAGER_PARCELS || is_long || parcel_class == PARCEL_TINY ||
        parcel_class == PARCEL_ROOMY || (parcel_class == PARCEL_NONE && parcel.bytes))
        post_refuse(post, rank);
    return parcel;
}

static uint64_t invitation_for(uint64_t packets, int tag)
{
    return packets << 32 | ((uint32_t)tag + 1);
}

void post_invite(struct post *post, int rank, int tag)
{
    struct link_peer *peer = link_peer(post->link, rank);
    atomic_store_explicit(peer->invites, invitation_for(peer->message_in.taken, tag),
                          memory_order_relaxed);
}

bool post_is_invited(const struct post *post, int rank, int tag)
{
    const struct link_peer *peer = post_is_near(post, rank) ? link_peer(post->link, rank) : NULL;
    return peer && atomic_load_explicit(peer->invited, memory_order_relaxed) ==
                       invitation_for(peer->message_out.reserved, tag);
}

void post_count_kept(struct post *post, int rank, int change)
{
    if (post_is_near(post, rank))
        atomic_fetch_add_explicit(link_peer(post->link, rank)->kept_here, (uint32_t)change,
                                  memory_order_relaxed);
}

bool post_fits(struct post *post, const struct parcel *parcel, size_t bytes)
{
    if (!parcel->channel || parcel->bytes == bytes)
        return true;
    post_refuse(post, parcel->channel->peer);
    return false;
}

size_t post_filled(const struct parcel *parcel)
{
    if (parcel->parcel_class != PARCEL_ROOMY || parcel->channel)
        return SIZE_MAX;
    return atomic_load_explicit(area_filled_word(parcel->slot.data), memory_order_acquire);
}

bool post_follow(struct post *post, int rank, char *output, size_t bytes, unsigned spins)
{
    const struct link_cell *cell = link_next_cell(&link_peer(post->link, rank)->message_in);
    struct parcel parcel = {.parcel_class = PARCEL_ROOMY,
                            .slot.data = link_data_of(post->link, cell)};
    for (size_t done = 0, polls = 0; done < bytes;) {
        size_t filled = min_size(post_filled(&parcel), bytes);
        if (filled > done)
            post_copy(post, &parcel, done, output + done, filled - done, 0);
        else if (polls++ < spins)
            spin_pause();
        else
            return false;
        done = filled;
    }
    parcel = post_take(post, rank, PARCEL_ROOMY);
    post_return(post, &parcel);
    return true;
}

void post_copy(const struct post *post, const struct parcel *parcel, size_t offset, void *output,
               size_t bytes, unsigned hints)
{
    bool is_tiny = parcel->parcel_class == PARCEL_TINY && !parcel->channel;
    if (bytes)
        post->copy(&output, 1, (is_tiny ? parcel->tiny : parcel->slot.data) + offset, bytes, hints);
}

void post_return(struct post *post, const struct parcel *parcel)
{
    struct remote_channel *channel = parcel->channel;
    if (!channel) {
        if (parcel->parcel_class != PARCEL_TINY)
            link_return(post->link, &parcel->slot);
        return;
    }
    unsigned eager = parcel->parcel_class == PARCEL_EAGER ? parcels_in(parcel->bytes) : 0;
    if (parcel->bytes)
        remote_release(&post->remote, parcel->slot.data);
    channel->kept -= eager;
    channel->returned += eager;
}

bool post_unpack(struct post *post, const struct parcel *parcel, void *output, size_t bytes)
{
    if (!post_fits(post, parcel, bytes))
        return false;
    post_copy(post, parcel, 0, output, output ? bytes : 0, 0);
    post_return(post, parcel);
    return true;
}
