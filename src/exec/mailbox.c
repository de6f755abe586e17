#include "exec/mailbox.h"

#include <stdlib.h>

#include "base/error.h"

/* NOLINTNEXTLINE(misc-redundant-expression): that both sides are equal is the point */
static_assert(MESSAGE_SLICE_BYTES == LINK_BULK_BYTES, "a slice of a message fills one parcel");

/* A packet's header is the send's signature, with this as its `op` and the id as its `sequence`. */
enum packet { PACKET_EAGER, PACKET_OFFER, PACKET_ACCEPT, PACKET_DATA };

/* An eager message or an offer. */
struct notice {
    struct list node;
    struct signature header;
    struct link_slot parcel;
    int peer;
};

covey_status mailbox_init(struct mailbox *mailbox, struct member *member, struct link *link,
                          const struct reducer *reducer)
{
    *mailbox = (struct mailbox){.member = member, .link = link, .reducer = reducer};
    struct list *own[] = {&mailbox->active,    &mailbox->pending, &mailbox->posted,
                          &mailbox->unmatched, &mailbox->landing, &mailbox->ended};
    for (size_t i = 0; i < LENGTH(own); i++)
        list_init(own[i]);
    mailbox->peers = calloc((size_t)member->trace.size, sizeof *mailbox->peers);
    if (!mailbox->peers)
        return error_no_memory();
    for (int rank = 0; rank < member->trace.size; rank++) {
        struct correspondent *peer = &mailbox->peers[rank];
        struct list *lists[] = {&peer->active,  &peer->outbox,    &peer->offered,
                                &peer->sending, &peer->accepting, &peer->receiving};
        for (size_t i = 0; i < LENGTH(lists); i++)
            list_init(lists[i]);
    }
    return COVEY_OK;
}

void mailbox_destroy(struct mailbox *mailbox)
{
    if (!mailbox->peers)
        return;
    list_each (struct notice, notice, &mailbox->unmatched, node)
        free(notice);
    free(mailbox->peers);
    mailbox->peers = NULL;
}

/* ---- Bookkeeping ---- */

static covey_request *first_of(const struct list *list)
{
    return list_empty(list) ? NULL : CONTAINER(list->next, covey_request, node);
}

static void move_to(struct list *list, covey_request *request)
{
    list_remove(&request->node);
    list_append(list, &request->node);
}

static void count_in(struct mailbox *mailbox, int rank)
{
    if (rank == ANY_PEER)
        mailbox->open_receives++;
    else if (mailbox->peers[rank].requests++ == 0)
        list_append(&mailbox->active, &mailbox->peers[rank].active);
}

static void count_out(struct mailbox *mailbox, int rank)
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
    request->status = status;
    count_out(mailbox, request->transfer.peer);
    list_remove(&request->transfer.pending);
    move_to(&mailbox->ended, request);
}

void mailbox_end_all(struct mailbox *mailbox, covey_status status)
{
    list_each (covey_request, request, &mailbox->pending, transfer.pending)
        mailbox_end(mailbox, request, status);
}

/* ---- A request's data ---- */

static size_t width_of(const covey_request *request)
{
    return dtype_size(request->call.signature.dtype);
}

static size_t next_count(const covey_request *request)
{
    return min_size(request->call.signature.count - request->transfer.done,
                    MESSAGE_SLICE_BYTES / width_of(request));
}

/* Whether the next slice can be addressed, which a stage may not allow yet. */
static bool slice_ready(covey_request *request)
{
    struct transfer *transfer = &request->transfer;
    const struct call *call = &request->call;
    if (next_count(request) == 0 || transfer->done < transfer->batch_first + transfer->batch.count)
        return true;
    struct cutting cutting = {call->input_layout, call->output_layout,
                              MESSAGE_SLICE_BYTES / width_of(request)};
    struct batch batch;
    if (!call->stage->next(call->stage, &cutting, transfer->done, &batch))
        return false;
    transfer->batch = batch;
    transfer->batch_first = transfer->done;
    return true;
}

/* Copies the next slice into or out of `parcel`, and ends the request if that was the last. */
static void copy_slice(struct mailbox *mailbox, covey_request *request, void *parcel)
{
    struct transfer *transfer = &request->transfer;
    size_t count = next_count(request), bytes = count * width_of(request);
    size_t offset = (transfer->done - transfer->batch_first) * width_of(request);
    if (count && request->call.signature.kind == CALL_SEND) {
        mailbox->reducer->copy(&parcel, 1, (const char *)transfer->batch.input + offset, bytes, 0);
    } else if (count) {
        void *output = (char *)transfer->batch.output + offset;
        mailbox->reducer->copy(&output, 1, parcel, bytes, 0);
    }
    transfer->done += count;
    if (transfer->done == request->call.signature.count)
        mailbox_end(mailbox, request, COVEY_OK);
}

static void unpack(struct mailbox *mailbox, covey_request *request, const struct link_slot *parcel)
{
    copy_slice(mailbox, request, parcel->data);
    link_return(mailbox->link, parcel);
}

/* ---- Matching ---- */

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
    count_in(mailbox, notice->peer);
    count_out(mailbox, receive->transfer.peer);
    receive->transfer.peer = notice->peer;
    receive->transfer.id = notice->header.sequence;
    receive->transfer.parcel = notice->parcel;
    if (notice->header.op == PACKET_OFFER)
        move_to(&mailbox->peers[notice->peer].accepting, receive);
    else if (slice_ready(receive))
        unpack(mailbox, receive, &notice->parcel);
    else
        move_to(&mailbox->landing, receive);
}

static void post(struct mailbox *mailbox, covey_request *receive)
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
        .batch = {call->input, call->output, 0, call->stage ? 0 : call->signature.count},
        .stall = {.signature = &call->signature, .timeout = call->timeout},
    };
    list_append(&mailbox->pending, &request->transfer.pending);
    count_in(mailbox, call->peer);
    if (call->signature.kind == CALL_RECV) {
        post(mailbox, request);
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
            move_to(&peer->sending, send);
            return;
        }
}

/* Data comes in the order in which offers were accepted. False if the packet has to stay. */
static bool receive_packet(struct mailbox *mailbox, int rank)
{
    struct correspondent *peer = &mailbox->peers[rank];
    struct link_in *in = &mailbox->link->peers[rank].message_in;
    const struct link_cell *cell = link_peek(in, 0);
    covey_request *receiver = first_of(&peer->receiving);
    if (!cell || (cell->signature.op == PACKET_DATA && !(receiver && slice_ready(receiver))))
        return false;

    struct notice notice = {.header = cell->signature, .peer = rank};
    link_take(mailbox->link, in, cell, &notice.parcel);
    link_release(in);
    if (notice.header.op == PACKET_DATA) {
        assert(receiver->transfer.id == notice.header.sequence);
        unpack(mailbox, receiver, &notice.parcel);
    } else if (notice.header.op == PACKET_ACCEPT) {
        note_acceptance(peer, notice.header.sequence);
    } else {
        announce(mailbox, &notice);
    }
    return true;
}

/* Reads only as far as some request may need, and a ringful at most. */
static bool receive_from(struct mailbox *mailbox, int rank)
{
    int packets = 0;
    while (packets < LINK_PAIR_CELLS && healthy(mailbox) &&
           (mailbox->peers[rank].requests || mailbox->open_receives) &&
           receive_packet(mailbox, rank))
        packets++;
    return packets > 0;
}

static bool land(struct mailbox *mailbox)
{
    bool moved = false;
    list_each (covey_request, receive, &mailbox->landing, node)
        if (slice_ready(receive)) {
            unpack(mailbox, receive, &receive->transfer.parcel);
            moved = true;
        }
    return moved;
}

/* ---- Packets out ---- */

static bool send_packet(struct mailbox *mailbox, covey_request *request, enum packet packet)
{
    struct link *link = mailbox->link;
    struct link_out *out = &link->peers[request->transfer.peer].message_out;
    struct link_slot slot;
    if (packet == PACKET_EAGER || packet == PACKET_DATA) {
        enum parcel_class parcel_class = packet == PACKET_EAGER ? PARCEL_EAGER : PARCEL_BULK;
        if (!slice_ready(request) || !link_reserve_parcel(link, out, parcel_class, &slot))
            return false;
        copy_slice(mailbox, request, slot.data);
    } else if (!link_reserve(link, out, 0, false, &slot)) {
        return false;
    }
    struct signature header = request->call.signature;
    header.sequence = request->transfer.id;
    header.op = (uint8_t)packet;
    link_publish(link, out, &slot, &header);
    return true;
}

static bool send_notice(struct mailbox *mailbox, struct correspondent *peer, covey_request *send)
{
    if (send->call.signature.count * width_of(send) <= LINK_EAGER_BYTES &&
        send_packet(mailbox, send, PACKET_EAGER))
        return true;
    if (!send_packet(mailbox, send, PACKET_OFFER))
        return false;
    move_to(&peer->offered, send);
    return true;
}

static bool send_next(struct mailbox *mailbox, struct correspondent *peer)
{
    covey_request *request = first_of(&peer->accepting);
    if (request && send_packet(mailbox, request, PACKET_ACCEPT)) {
        move_to(&peer->receiving, request);
        return true;
    }
    request = first_of(&peer->outbox);
    if (request && send_notice(mailbox, peer, request))
        return true;
    request = first_of(&peer->sending);
    return request && send_packet(mailbox, request, PACKET_DATA);
}

static bool send_to(struct mailbox *mailbox, struct correspondent *peer)
{
    int packets = 0;
    while (packets < LINK_PAIR_CELLS && send_next(mailbox, peer))
        packets++;
    return packets > 0;
}

/* Starts after the rank that was heard last, so that none is starved. */
static bool receive_from_anyone(struct mailbox *mailbox)
{
    int size = mailbox->member->trace.size, first = mailbox->next_source;
    bool moved = false;
    for (int i = 0; i < size && mailbox->open_receives; i++) {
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
    bool moved = receive_from_anyone(mailbox);
    list_each (struct correspondent, peer, &mailbox->active, active) {
        moved |= receive_from(mailbox, (int)(peer - mailbox->peers));
        moved |= healthy(mailbox) && send_to(mailbox, peer);
    }
    moved |= land(mailbox);
    if (healthy(mailbox) || list_empty(&mailbox->pending))
        return moved;
    mailbox_end_all(mailbox, trace_status(&mailbox->member->trace));
    return true;
}
