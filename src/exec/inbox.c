/* Packets that come in, and the matching of messages with receives. */
#include <stdlib.h>

#include "exec/access.h"
#include "exec/caching.h"
#include "exec/packet.h"

/* An eager message or an offer. */
struct notice {
    struct list node;
    struct signature header;
    struct parcel parcel;
    int peer;
};

/* ---- Matching ---- */

/* How much of the next slice can be copied. The sender may still be writing it, and a stage takes
 * only whole ones. */
static size_t bytes_at_hand(const covey_request *receive)
{
    const struct transfer *transfer = &receive->transfer;
    size_t filled = post_filled(&transfer->parcel) - transfer->done * transfer_width(receive);
    size_t slice = transfer_bytes(receive);
    return filled >= slice ? slice : receive->call.stage ? 0 : filled;
}

/* Copies out what it can of a parcel that is for the whole message. True if any moved. */
static bool unpack(struct mailbox *mailbox, covey_request *receive)
{
    struct transfer *transfer = &receive->transfer;
    bool moved = false;
    for (; transfer_is_ready(receive); moved = true) {
        size_t done = transfer->done * transfer_width(receive), bytes = bytes_at_hand(receive);
        if (!bytes && transfer_left(receive))
            break;
        post_copy(&mailbox->post, &transfer->parcel, done, transfer_slice(receive), bytes, 0);
        if (transfer_count_bytes(receive, bytes)) {
            post_return(&mailbox->post, &transfer->parcel);
            mailbox_end(mailbox, receive, COVEY_OK);
            return true;
        }
    }
    return moved;
}

static bool matches(const covey_request *receive, const struct notice *notice)
{
    return receive->call.signature.root == notice->header.root &&
           (receive->call.peer == notice->peer || receive->call.peer == ANY_PEER);
}

static void pair_up(struct mailbox *mailbox, covey_request *receive, const struct notice *notice)
{
    const struct signature *mine = &receive->call.signature;
    if (mine->count != notice->header.count || mine->dtype != notice->header.dtype) {
        trace_mismatch(&mailbox->member->trace, mine, notice->peer, &notice->header);
        return;
    }
    mailbox_count_in(mailbox, notice->peer);
    mailbox_count_out(mailbox, receive->transfer.peer);
    receive->transfer.peer = notice->peer;
    receive->transfer.id = notice->header.sequence;
    receive->transfer.parcel = notice->parcel;
    receive->transfer.has_parcel = parcel_of(notice->header.op) != PARCEL_NONE;
    if (is_bulk(mailbox, receive))
        post_invite(&mailbox->post, notice->peer, POST_NO_TAG);
    struct correspondent *peer = &mailbox->peers[notice->peer];
    request_move(receive, receive->transfer.has_parcel        ? &mailbox->landing
                          : notice->header.op == PACKET_START ? &peer->receiving
                                                              : &peer->accepting);
    if (receive->transfer.has_parcel &&
        post_fits(&mailbox->post, &notice->parcel, signature_bytes(&receive->call.signature)))
        unpack(mailbox, receive);
}

void inbox_post(struct mailbox *mailbox, covey_request *receive)
{
    list_append(&mailbox->posted, &receive->node);
    list_each (struct notice, notice, &mailbox->unmatched, node)
        if (matches(receive, notice)) {
            pair_up(mailbox, receive, notice);
            if (notice->header.op == PACKET_TINY)
                post_count_kept(&mailbox->post, notice->peer, -1);
            list_remove(&notice->node);
            free(notice);
            return;
        }
    if (is_bulk(mailbox, receive))
        post_invite(&mailbox->post, receive->call.peer, receive->call.signature.root);
}

static void announce(struct mailbox *mailbox, const struct notice *notice)
{
    list_each (covey_request, receive, &mailbox->posted, node)
        if (matches(receive, notice)) {
            pair_up(mailbox, receive, notice);
            return;
        }
    struct notice *kept = malloc(sizeof *kept);
    if (!kept) {
        trace_fail(&mailbox->member->trace, COVEY_ERR_NO_MEMORY,
                   "out of memory for the notes on unmatched messages");
        return;
    }
    *kept = *notice;
    list_append(&mailbox->unmatched, &kept->node);
    if (notice->header.op == PACKET_TINY)
        post_count_kept(&mailbox->post, notice->peer, 1);
}

/* ---- Packets in ---- */

static void note_acceptance(struct correspondent *peer, uint64_t id)
{
    list_each (covey_request, send, &peer->offered, node)
        if (send->transfer.id == id) {
            request_move(send, &peer->sending);
            return;
        }
}

static bool receive_access(struct mailbox *mailbox, int rank, union access_header header)
{
    if (header.verb == VERB_ANSWER || header.verb == VERB_SLICE)
        return access_hear(mailbox, rank, header);
    return proxy_obey(mailbox, rank, header);
}

static void receive_slice(struct mailbox *mailbox, covey_request *receive,
                          const struct parcel *parcel)
{
    if (!post_fits(&mailbox->post, parcel, transfer_bytes(receive)))
        return;
    bool is_large =
        caching_is_outgrown(mailbox->topo, 0, signature_bytes(&receive->call.signature));
    post_copy(&mailbox->post, parcel, 0, transfer_slice(receive), transfer_bytes(receive),
              is_large ? COMBINE_STREAM_LAST : 0);
    post_return(&mailbox->post, parcel);
    if (transfer_count(receive))
        mailbox_end(mailbox, receive, COVEY_OK);
}

/* A long packet has whole slices, unless it is the last. */
static bool receive_long(struct mailbox *mailbox, int rank, covey_request *receive, size_t bytes)
{
    size_t left = transfer_left(receive) * transfer_width(receive);
    if (bytes > left || (bytes < left && bytes % MESSAGE_SLICE_BYTES)) {
        post_refuse(&mailbox->post, rank);
        return false;
    }
    bytes = receive->call.stage ? transfer_bytes(receive) : bytes;
    if ((mailbox->peers[rank].is_starved =
             !post_read(&mailbox->post, rank, transfer_slice(receive), bytes)))
        return false;
    if (transfer_count_bytes(receive, bytes))
        mailbox_end(mailbox, receive, COVEY_OK);
    return true;
}

/* Data comes in the order in which offers were accepted. False if the packet has to stay. */
static bool receive_packet(struct mailbox *mailbox, int rank)
{
    struct correspondent *peer = &mailbox->peers[rank];
    const struct signature *header = post_peek(&mailbox->post, rank, peer->requests > 0);
    covey_request *receiver = request_first(&peer->receiving);
    if (!header)
        return false;
    if (header->kind == ACCESS_PACKET)
        return receive_access(mailbox, rank, (union access_header){*header});
    bool is_data = header->op == PACKET_DATA;
    if (header->op >= PACKET_END ||
        (is_data && (!receiver || receiver->transfer.id != header->sequence))) {
        if (!peer->is_starved) /* or else its sender has left in the middle */
            post_refuse(&mailbox->post, rank);
        return false;
    }
    if (is_data && !transfer_is_ready(receiver))
        return false;
    if (is_data && post_long_bytes(&mailbox->post, rank))
        return receive_long(mailbox, rank, receiver, post_long_bytes(&mailbox->post, rank));

    struct notice notice = {.header = *header, .peer = rank};
    notice.parcel = post_take(&mailbox->post, rank, parcel_of(notice.header.op));
    if (is_data) {
        receive_slice(mailbox, receiver, &notice.parcel);
    } else if (notice.header.op == PACKET_ACCEPT) {
        note_acceptance(peer, notice.header.sequence);
    } else {
        announce(mailbox, &notice);
    }
    return true;
}

static bool heeds_all(const struct mailbox *mailbox)
{
    return mailbox->open_receives || mailbox->listens;
}

/* Reads only as far as some request may need, and a ringful at most. */
bool inbox_read(struct mailbox *mailbox, int rank)
{
    int packets = 0;
    while (packets < LINK_PAIR_CELLS && healthy(mailbox) &&
           (mailbox->peers[rank].requests || heeds_all(mailbox)) && receive_packet(mailbox, rank))
        packets++;
    return packets > 0;
}

bool inbox_land(struct mailbox *mailbox)
{
    bool moved = false;
    list_each (covey_request, receive, &mailbox->landing, node)
        moved |= healthy(mailbox) && unpack(mailbox, receive);
    return moved;
}

/* Starts after the rank that was heard last, so that none is starved. */
bool inbox_read_all(struct mailbox *mailbox)
{
    int size = mailbox->member->trace.size, first = mailbox->next_source;
    bool moved = false;
    for (int i = 0; i < size && heeds_all(mailbox); i++) {
        int rank = (first + i) % size;
        if (inbox_read(mailbox, rank)) {
            mailbox->next_source = (rank + 1) % size;
            moved = true;
        }
    }
    return moved;
}

void inbox_forget(struct mailbox *mailbox)
{
    list_each (struct notice, notice, &mailbox->unmatched, node)
        free(notice);
}

bool mailbox_receive_now(struct mailbox *mailbox, const struct call *call, unsigned spins)
{
    const struct signature *header =
        mailbox_is_idle(mailbox) ? post_peek(&mailbox->post, call->peer, true) : NULL;
    struct signature expected = call->signature;
    expected.kind = CALL_SEND;
    expected.op = (uint8_t)eager_packet(mailbox, call);
    if (!header || header->count != expected.count || header->manner != expected.manner)
        return false;
    if (expected.op == PACKET_ROOMY)
        return post_follow(&mailbox->post, call->peer, call->output,
                           signature_bytes(&call->signature), spins);
    struct parcel parcel = post_take(&mailbox->post, call->peer, parcel_of(expected.op));
    return post_unpack(&mailbox->post, &parcel, call->output, signature_bytes(&call->signature));
}
