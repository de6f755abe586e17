#include "link/post.h"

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

static bool is_near(const struct post *post, int rank)
{
    return trace_is_mate(post->link->trace, rank);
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
    if (is_near(post, rank))
        return link_has_credit(post->link, &link_peer(post->link, rank)->message_out);
    struct remote_channel *channel = remote_channel(&post->remote, rank);
    return channel && remote_has_room(channel, 1);
}

static bool send_near(struct post *post, int rank, const struct signature *header,
                      enum parcel_class parcel_class, const void *data, size_t bytes)
{
    struct link *link = post->link;
    struct link_out *out = &link_peer(link, rank)->message_out;
    struct link_slot slot;
    if (parcel_class == PARCEL_NONE ? !link_reserve(link, out, 0, false, &slot)
                                    : !link_reserve_parcel(link, out, parcel_class, &slot))
        return false;
    if (bytes)
        post->copy(&(void *){slot.data}, 1, data, bytes, 0);
    link_publish(link, out, &slot, header);
    return true;
}

/* An eager parcel takes the reader's memory until a receive matches it, so they are counted. The
 * count comes back with whatever the reader sends next, at the latest when it accepts an offer. */
bool post_send(struct post *post, int rank, const struct signature *header,
               enum parcel_class parcel_class, const void *data, size_t bytes)
{
    if (is_near(post, rank))
        return send_near(post, rank, header, parcel_class, data, bytes);
    if (!post_has_room(post, rank))
        return false;
    struct remote_channel *channel = post->remote.channels[rank];
    bool eager = parcel_class == PARCEL_EAGER;
    if ((eager && channel->lent >= LINK_EAGER_PARCELS) ||
        !remote_send(channel, header, data, bytes))
        return false;
    channel->lent += eager;
    return true;
}

bool post_flush(struct post *post, int rank)
{
    const struct remote_channel *channel = is_near(post, rank) ? NULL : post->remote.channels[rank];
    if (channel && !list_empty(&channel->backlogged))
        remote_flush(&post->remote);
    return !channel || list_empty(&channel->backlogged);
}

/* ---- Receiving ---- */

const struct signature *post_peek(struct post *post, int rank, bool expected)
{
    if (is_near(post, rank)) {
        const struct link_cell *cell = link_peek(&link_peer(post->link, rank)->message_in, 0);
        return cell ? &cell->signature : NULL;
    }
    if (!expected && !mesh_line_if_open(post->remote.mesh, rank, PURPOSE_MESSAGES))
        return NULL;
    struct remote_channel *channel = remote_channel(&post->remote, rank);
    enum arrival arrival = channel ? remote_peek(channel, LINK_BULK_BYTES) : ARRIVAL_PENDING;
    if (arrival == ARRIVAL_OTHER)
        post_refuse(post, rank);
    return arrival == ARRIVAL_WHOLE ? &channel->header.signature : NULL;
}

struct parcel post_take(struct post *post, int rank, enum parcel_class parcel_class)
{
    struct parcel parcel = {.parcel_class = parcel_class};
    if (is_near(post, rank)) {
        struct link_in *in = &link_peer(post->link, rank)->message_in;
        link_take(post->link, in, link_next_cell(in), &parcel.slot);
        link_release(in);
        return parcel;
    }
    struct remote_channel *channel = parcel.channel = post->remote.channels[rank];
    parcel.bytes = channel->header.bytes;
    parcel.slot.data = remote_take(channel);
    channel->lent -= (unsigned)min_size(channel->header.returned, channel->lent);
    channel->kept += parcel_class == PARCEL_EAGER;
    if (channel->kept > LINK_EAGER_PARCELS || (parcel_class == PARCEL_NONE && parcel.bytes))
        post_refuse(post, rank);
    return parcel;
}

bool post_unpack(struct post *post, const struct parcel *parcel, void *output, size_t bytes)
{
    struct remote_channel *channel = parcel->channel;
    if (channel && parcel->bytes != bytes) {
        post_refuse(post, channel->peer);
        return false;
    }
    if (bytes && output)
        post->copy(&output, 1, parcel->slot.data, bytes, 0);
    if (!channel) {
        link_return(post->link, &parcel->slot);
        return true;
    }
    if (bytes)
        remote_release(&post->remote, parcel->slot.data);
    channel->kept -= parcel->parcel_class == PARCEL_EAGER;
    channel->returned += parcel->parcel_class == PARCEL_EAGER;
    return true;
}
