/* What the parts of the mailbox share: the packets of a message, inbox.c, which reads and matches
 * them, and outbox.c, which writes them. Each bool tells whether anything moved. */
#ifndef EXEC_PACKET_H
#define EXEC_PACKET_H

#include "exec/mailbox.h"
#include "exec/transfer.h"

/* NOLINTNEXTLINE(misc-redundant-expression): that both sides are equal is the point */
static_assert(MESSAGE_SLICE_BYTES == LINK_BULK_BYTES, "a slice of a message fills one parcel");

/* A packet's header is the send's signature, with this as its `op` and the id as its `sequence`. */
enum packet {
    PACKET_EAGER,
    PACKET_OFFER,
    PACKET_ACCEPT,
    PACKET_DATA,
    PACKET_TINY,
    PACKET_START, /* an offer that was invited, and so is accepted already */
    PACKET_ROOMY,
    PACKET_END
};

static inline enum parcel_class parcel_of(enum packet packet)
{
    return packet == PACKET_EAGER   ? PARCEL_EAGER
           : packet == PACKET_DATA  ? PARCEL_BULK
           : packet == PACKET_ROOMY ? PARCEL_ROOMY
           : packet == PACKET_TINY  ? PARCEL_TINY
                                    : PARCEL_NONE;
}

static inline bool healthy(const struct mailbox *mailbox)
{
    return trace_status(&mailbox->member->trace) == COVEY_OK;
}

/* Whether it is too long for an eager parcel, and stays on this host. */
static inline bool is_bulk(const struct mailbox *mailbox, const covey_request *request)
{
    int peer = request->transfer.peer;
    return peer != ANY_PEER && signature_bytes(&request->call.signature) > LINK_EAGER_BYTES &&
           post_is_near(&mailbox->post, peer);
}

/* How a message goes that is not offered. */
static inline enum packet eager_packet(const struct mailbox *mailbox, const struct call *call)
{
    bool is_near = post_is_near(&mailbox->post, call->peer);
    size_t bytes = signature_bytes(&call->signature);
    size_t most = call->stage ? MESSAGE_SLICE_BYTES
                  : is_near   ? LINK_ROOMY_BYTES
                              : POST_PARCEL_BYTES;
    if (bytes > most)
        return PACKET_OFFER;
    if (is_near && bytes > LINK_EAGER_BYTES)
        return PACKET_ROOMY;
    return is_near && bytes && bytes <= POST_TINY_BYTES ? PACKET_TINY : PACKET_EAGER;
}

/* Matches a new receive, or leaves it for a later message. */
void inbox_post(struct mailbox *mailbox, covey_request *receive);
bool inbox_read(struct mailbox *mailbox, int rank);
/* Only where some request may need any rank. */
bool inbox_read_all(struct mailbox *mailbox);
/* Goes on with the eager messages that wait for a stage, or for the rest of their parcel. */
bool inbox_land(struct mailbox *mailbox);
/* Drops the unmatched messages. */
void inbox_forget(struct mailbox *mailbox);

bool outbox_send(struct mailbox *mailbox, struct correspondent *peer);

#endif
