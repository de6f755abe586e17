/* Packets that go out: notices of sends, their data, and acceptances. */
#include "exec/access.h"
#include "exec/packet.h"

#define LONG_PACKET_BYTES MIB

/* Between hosts, what follows a long packet is long too. */
static size_t packet_bytes(const struct mailbox *mailbox, const covey_request *send,
                           enum packet packet)
{
    size_t left = transfer_left(send) * transfer_width(send);
    if (packet != PACKET_DATA)
        return parcel_of(packet) == PARCEL_NONE ? 0 : left;
    if (send->call.stage || left <= POST_PARCEL_BYTES ||
        post_is_near(&mailbox->post, send->transfer.peer))
        return transfer_bytes(send);
    return left > LONG_PACKET_BYTES + POST_PARCEL_BYTES ? LONG_PACKET_BYTES : left;
}

static bool send_packet(struct mailbox *mailbox, covey_request *request, enum packet packet)
{
    struct transfer *transfer = &request->transfer;
    bool has_data = parcel_of(packet) != PARCEL_NONE;
    size_t bytes = packet_bytes(mailbox, request, packet);
    struct signature header = request->call.signature;
    header.sequence = transfer->id;
    header.op = (uint8_t)packet;
    if ((has_data && !transfer_is_ready(request)) ||
        !post_send(&mailbox->post, transfer->peer, &header, parcel_of(packet),
                   has_data ? transfer_slice(request) : NULL, bytes))
        return false;
    if (has_data && transfer_count_bytes(request, bytes))
        request_move(request, &mailbox->peers[transfer->peer].flushing);
    return true;
}

static bool send_notice(struct mailbox *mailbox, struct correspondent *peer, covey_request *send)
{
    enum packet packet = eager_packet(mailbox, &send->call);
    if (!post_has_room(&mailbox->post, send->transfer.peer))
        return false;
    if (packet != PACKET_OFFER && send_packet(mailbox, send, packet))
        return true;
    bool is_invited =
        list_empty(&peer->offered) && list_empty(&peer->sending) &&
        post_is_invited(&mailbox->post, send->transfer.peer, send->call.signature.root);
    if (!send_packet(mailbox, send, is_invited ? PACKET_START : PACKET_OFFER))
        return false;
    request_move(send, is_invited ? &peer->sending : &peer->offered);
    return true;
}

static bool send_next(struct mailbox *mailbox, struct correspondent *peer)
{
    covey_request *request = request_first(&peer->accepting);
    if (request && send_packet(mailbox, request, PACKET_ACCEPT)) {
        request_move(request, &peer->receiving);
        return true;
    }
    request = request_first(&peer->outbox);
    if (request && send_notice(mailbox, peer, request))
        return true;
    request = request_first(&peer->sending);
    return request && send_packet(mailbox, request, PACKET_DATA);
}

bool outbox_send(struct mailbox *mailbox, struct correspondent *peer)
{
    int packets = 0;
    for (int before = -1; packets > before && packets < LINK_PAIR_CELLS;) {
        before = packets;
        packets += send_next(mailbox, peer);
        packets += proxy_answer(mailbox, peer);
        packets += access_send(mailbox, peer);
    }
    if (post_flush(&mailbox->post, (int)(peer - mailbox->peers)))
        list_each (covey_request, send, &peer->flushing, node) {
            mailbox_end(mailbox, send, COVEY_OK);
            packets++;
        }
    return packets > 0;
}

bool mailbox_send_now(struct mailbox *mailbox, const struct call *call)
{
    struct signature header = call->signature;
    header.op = (uint8_t)eager_packet(mailbox, call);
    header.sequence = mailbox->next_id++;
    return list_empty(&mailbox->peers[call->peer].outbox) &&
           post_send(&mailbox->post, call->peer, &header, parcel_of(header.op), call->input,
                     signature_bytes(&call->signature));
}
