#include "exec/mailbox.h"

#include <stdlib.h>

#include "base/error.h"
#include "exec/access.h"
#include "exec/transfer.h"

/* NOLINTNEXTLINE(misc-redundant-expression): that both sides are equal is the point */
static_assert(MESSAGE_SLICE_BYTES == LINK_BULK_BYTES, "a slice of a message fills one parcel");

/* A packet's header is the send's signature, with this as its `op` and the id as its `sequence`. */
enum packet { PACKET_EAGER, PACKET_OFFER, PACKET_ACCEPT, PACKET_DATA, PACKET_END };

static enum parcel_class parcel_of(enum packet packet)
{
    return packet == PACKET_EAGER  ? PARCEL_EAGER
           : packet == PACKET_DATA ? PARCEL_BULK
                                   : PARCEL_NONE;
}

/* An eager message or an offer. */
struct notice {
    struct list node;
    struct signature header;
    struct parcel parcel;
    int peer;
};

covey_status mailbox_init(struct mailbox *mailbox, struct member *member, struct link *link,
                          const struct reducer *reducer)
{
    *mailbox = (struct mailbox){.member = member, .reducer = reducer};
    struct list *own[] = {&mailbox->active,    &mailbox->pending,  &mailbox->posted,
                          &mailbox->unmatched, &mailbox->landing,  &mailbox->ended,
                          &mailbox->waiting,   &mailbox->exposures};
    for (size_t i = 0; i < LENGTH(own); i++)
        list_init(own[i]);
    mailbox->peers = calloc((size_t)member->trace.size, sizeof *mailbox->peers);
    if (!mailbox->peers)
        return error_no_memory();
    for (int rank = 0; rank < member->trace.size; rank++) {
        struct correspondent *peer = &mailbox->peers[rank];
        struct list *lists[] = {
            &peer->active,    &peer->outbox,    &peer->offered,  &peer->sending, &peer->flushing,
            &peer->accepting, &peer->receiving, &peer->accesses, &peer->asking,  &peer->answers};
        for (size_t i = 0; i < LENGTH(lists); i++)
            list_init(lists[i]);
    }
    return post_open(&mailbox->post, link, member, reducer->copy);
}

void mailbox_destroy(struct mailbox *mailbox)
{
    if (!mailbox->peers)
        return;
    list_each (struct notice, notice, &mailbox->unmatched, node)
        free(notice);
    list_each (struct correspondent, peer, &mailbox->active, active)
        proxy_forget(peer);
    post_close(&mailbox->post);
    free(mailbox->peers);
    mailbox->peers = NULL;
}

/* ---- Bookkeeping ---- */

void mailbox_count_in(struct mailbox *mailbox, int rank)
{
    if (rank == ANY_PEER)
        mailbox->open_receives++;
    else if (mailbox->peers[rank].requests++ == 0)
        list_append(&mailbox->active, &mailbox->peers[rank].active);
}

void mailbox_count_out(struct mailbox *mailbox, int rank)
{
    if (rank == ANY_PEER)
        mailbox->open_receives--;
    else if (--mailbox->peers[rank].requests == 0)
        list_remove(&mailbox->peers[rank].active);
}

void mailbox_end(struct mailbox *mailbox, covey_request *request, covey_status status)
{
    if (status == COVEY_OK && request->call.source)
        *request->call.source = request->transfer.peer;
    access_forget(request);
    request->status = status;
    mailbox_count_out(mailbox, request->transfer.peer);
    list_remove(&request->transfer.pending);
    request_move(request, &mailbox->ended);
}

void mailbox_end_all(struct mailbox *mailbox, covey_status status)
{
    list_each (covey_request, request, &mailbox->pending, transfer.pending)
        mailbox_end(mailbox, request, status);
}

/* ---- Matching ---- */

static void unpack(struct mailbox *mailbox, covey_request *receive, const struct parcel *parcel)
{
    if (post_unpack(&mailbox->post, parcel, transfer_slice(receive), transfer_bytes(receive)) &&
        transfer_count(receive))
        mailbox_end(mailbox, receive, COVEY_OK);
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
    receive->transfer.has_parcel = notice->header.op == PACKET_EAGER;
    if (notice->header.op == PACKET_OFFER)
        request_move(receive, &mailbox->peers[notice->peer].accepting);
    else if (transfer_is_ready(receive))
        unpack(mailbox, receive, &notice->parcel);
    else
        request_move(receive, &mailbox->landing);
}

static void post_receive(struct mailbox *mailbox, covey_request *receive)
{
    list_append(&mailbox->posted, &receive->node);
    list_each (struct notice, notice, &mailbox->unmatched, node)
        if (matches(receive, notice)) {
            pair_up(mailbox, receive, notice);
            list_remove(&notice->node);
            free(notice);
            return;
        }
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
}

void mailbox_submit(struct mailbox *mailbox, covey_request *request)
{
    const struct call *call = &request->call;
    request->transfer = (struct transfer){
        .peer = call->peer,
        .batches = {call->input, call->output, .count = SIZE_MAX, .depth = 1},
        .stall = {.signature = &call->signature, .timeout = call->timeout},
    };
    list_append(&mailbox->pending, &request->transfer.pending);
    mailbox_count_in(mailbox, call->peer);
    if (kind_is(call->signature.kind, KIND_ACCESS)) {
        access_submit(mailbox, request);
        return;
    }
    if (call->signature.kind == CALL_RECV) {
        post_receive(mailbox, request);
        return;
    }
    request->transfer.id = mailbox->next_id++;
    list_append(&mailbox->peers[call->peer].outbox, &request->node);
}

/* ---- Packets in ---- */

static bool healthy(const struct mailbox *mailbox)
{
    return trace_status(&mailbox->member->trace) == COVEY_OK;
}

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
        post_refuse(&mailbox->post, rank);
        return false;
    }
    if (is_data && !transfer_is_ready(receiver))
        return false;

    struct notice notice = {.header = *header, .peer = rank};
    notice.parcel = post_take(&mailbox->post, rank, parcel_of(notice.header.op));
    if (is_data) {
        unpack(mailbox, receiver, &notice.parcel);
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
static bool receive_from(struct mailbox *mailbox, int rank)
{
    int packets = 0;
    while (packets < LINK_PAIR_CELLS && healthy(mailbox) &&
           (mailbox->peers[rank].requests || heeds_all(mailbox)) && receive_packet(mailbox, rank))
        packets++;
    return packets > 0;
}

static bool land(struct mailbox *mailbox)
{
    bool moved = false;
    list_each (covey_request, receive, &mailbox->landing, node)
        if (transfer_is_ready(receive)) {
            unpack(mailbox, receive, &receive->transfer.parcel);
            moved = true;
        }
    return moved;
}

/* ---- Packets out ---- */

static bool send_packet(struct mailbox *mailbox, covey_request *request, enum packet packet)
{
    struct transfer *transfer = &request->transfer;
    bool has_data = parcel_of(packet) != PARCEL_NONE;
    struct signature header = request->call.signature;
    header.sequence = transfer->id;
    header.op = (uint8_t)packet;
    if ((has_data && !transfer_is_ready(request)) ||
        !post_send(&mailbox->post, transfer->peer, &header, parcel_of(packet),
                   has_data ? transfer_slice(request) : NULL,
                   has_data ? transfer_bytes(request) : 0))
        return false;
    if (has_data && transfer_count(request))
        request_move(request, &mailbox->peers[transfer->peer].flushing);
    return true;
}

static bool send_notice(struct mailbox *mailbox, struct correspondent *peer, covey_request *send)
{
    if (!post_has_room(&mailbox->post, send->transfer.peer))
        return false;
    if (send->call.signature.count * transfer_width(send) <= LINK_EAGER_BYTES &&
        send_packet(mailbox, send, PACKET_EAGER))
        return true;
    if (!send_packet(mailbox, send, PACKET_OFFER))
        return false;
    request_move(send, &peer->offered);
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

static bool send_to(struct mailbox *mailbox, struct correspondent *peer)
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

/* Starts after the rank that was heard last, so that none is starved. */
static bool receive_from_anyone(struct mailbox *mailbox)
{
    int size = mailbox->member->trace.size, first = mailbox->next_source;
    bool moved = false;
    for (int i = 0; i < size && heeds_all(mailbox); i++) {
        int rank = (first + i) % size;
        if (receive_from(mailbox, rank)) {
            mailbox->next_source = (rank + 1) % size;
            moved = true;
        }
    }
    return moved;
}

bool mailbox_advance(struct mailbox *mailbox)
{
    uint64_t moves = mailbox->post.remote.moves;
    bool moved = receive_from_anyone(mailbox);
    list_each (struct correspondent, peer, &mailbox->active, active) {
        moved |= receive_from(mailbox, (int)(peer - mailbox->peers));
        moved |= healthy(mailbox) && send_to(mailbox, peer);
    }
    /* An answer's last bytes may wait in a backlog, with no call to see them off. */
    if (mailbox->listens)
        remote_flush(&mailbox->post.remote);
    moved |= healthy(mailbox) && access_poll(mailbox);
    moved |= land(mailbox) || mailbox->post.remote.moves != moves;
    if (healthy(mailbox) || list_empty(&mailbox->pending))
        return moved;
    mailbox_end_all(mailbox, trace_status(&mailbox->member->trace));
    return true;
}
