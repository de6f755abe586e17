#include "exec/mailbox.h"

#include <stdlib.h>

#include "base/error.h"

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
    *mailbox = (struct mailbox){.member = member};
    struct list *own[] = {&mailbox->active,    &mailbox->pending, &mailbox->posted,
                          &mailbox->unmatched, &mailbox->landing, &mailbox->ended};
    for (size_t i = 0; i < LENGTH(own); i++)
        list_init(own[i]);
    mailbox->peers = calloc((size_t)member->trace.size, sizeof *mailbox->peers);
    if (!mailbox->peers)
        return error_no_memory();
    for (int rank = 0; rank < member->trace.size; rank++) {
        struct correspondent *peer = &mailbox->peers[rank];
        struct list *lists[] = {&peer->active,   &peer->outbox,    &peer->offered,  &peer->sending,
                                &peer->flushing, &peer->accepting, &peer->receiving};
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
    post_close(&mailbox->post);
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
    if (!call->stage || next_count(request) == 0)
        return true;
    transfer->batches = call->stage->look(call->stage, transfer->done);
    return transfer->done / transfer->batches.count < transfer->batches.ready;
}

/* Where the next slice lies in the batches' `buffer`, which may be NULL if the message is empty. */
static char *next_slice(const covey_request *request, const void *buffer)
{
    const struct transfer *transfer = &request->transfer;
    return next_count(request) ? (char *)buffer + batches_offset(&transfer->batches, transfer->done,
                                                                 width_of(request))
                               : NULL;
}

/* Counts the next slice as done. True if it was the last. */
static bool count_slice(covey_request *request)
{
    request->transfer.done += next_count(request);
    return request->transfer.done == request->call.signature.count;
}

static void unpack(struct mailbox *mailbox, covey_request *receive, const struct parcel *parcel)
{
    if (post_unpack(&mailbox->post, parcel, next_slice(receive, receive->transfer.batches.output),
                    next_count(receive) * width_of(receive)) &&
        count_slice(receive))
        mailbox_end(mailbox, receive, COVEY_OK);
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
    receive->transfer.has_parcel = notice->header.op == PACKET_EAGER;
    if (notice->header.op == PACKET_OFFER)
        move_to(&mailbox->peers[notice->peer].accepting, receive);
    else if (slice_ready(receive))
        unpack(mailbox, receive, &notice->parcel);
    else
        move_to(&mailbox->landing, receive);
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
    count_in(mailbox, call->peer);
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
            move_to(&peer->sending, send);
            return;
        }
}

/* Data comes in the order in which offers were accepted. False if the packet has to stay. */
static bool receive_packet(struct mailbox *mailbox, int rank)
{
    struct correspondent *peer = &mailbox->peers[rank];
    const struct signature *header = post_peek(&mailbox->post, rank, peer->requests > 0);
    covey_request *receiver = first_of(&peer->receiving);
    if (!header)
        return false;
    bool is_data = header->op == PACKET_DATA;
    if (header->op >= PACKET_END ||
        (is_data && (!receiver || receiver->transfer.id != header->sequence))) {
        post_refuse(&mailbox->post, rank);
        return false;
    }
    if (is_data && !slice_ready(receiver))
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
    struct transfer *transfer = &request->transfer;
    bool has_data = parcel_of(packet) != PARCEL_NONE;
    struct signature header = request->call.signature;
    header.sequence = transfer->id;
    header.op = (uint8_t)packet;
    if ((has_data && !slice_ready(request)) ||
        !post_send(&mailbox->post, transfer->peer, &header, parcel_of(packet),
                   has_data ? next_slice(request, transfer->batches.input) : NULL,
                   has_data ? next_count(request) * width_of(request) : 0))
        return false;
    if (has_data && count_slice(request))
        move_to(&mailbox->peers[transfer->peer].flushing, request);
    return true;
}

static bool send_notice(struct mailbox *mailbox, struct correspondent *peer, covey_request *send)
{
    if (!post_has_room(&mailbox->post, send->transfer.peer))
        return false;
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
    uint64_t moves = mailbox->post.remote.moves;
    bool moved = receive_from_anyone(mailbox);
    list_each (struct correspondent, peer, &mailbox->active, active) {
        moved |= receive_from(mailbox, (int)(peer - mailbox->peers));
        moved |= healthy(mailbox) && send_to(mailbox, peer);
    }
    moved |= land(mailbox) || mailbox->post.remote.moves != moves;
    if (healthy(mailbox) || list_empty(&mailbox->pending))
        return moved;
    mailbox_end_all(mailbox, trace_status(&mailbox->member->trace));
    return true;
}
