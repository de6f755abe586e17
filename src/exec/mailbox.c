#include "exec/mailbox.h"

#include <stdlib.h>

#include "base/error.h"
#include "exec/access.h"
#include "exec/caching.h"
#include "exec/transfer.h"

#define LONG_PACKET_BYTES (256 * KIB)
#define BRIEF_MESSAGE_BYTES                                               \
    (256 * KIB) /* within a host, the reader starts sooner on half slices \
                 */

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
    PACKET_END
};

static enum parcel_class parcel_of(enum packet packet)
{
    return packet == PACKET_EAGER  ? PARCEL_EAGER
           : packet == PACKET_DATA ? PARCEL_BULK
           : packet == PACKET_TINY ? PARCEL_TINY
                                   : PARCEL_NONE;
}

static size_t bytes_of(const struct call *call)
{
    return call->signature.count * dtype_size(call->signature.dtype);
}

/* An eager message or an offer. */
struct notice {
    struct list node;
    struct signature header;
    struct parcel parcel;
    int peer;
};

covey_status mailbox_init(struct mailbox *mailbox, struct member *member, struct link *link,
                          const struct topo *topo, const struct reducer *reducer)
{
    *mailbox = (struct mailbox){.member = member, .topo = topo, .reducer = reducer};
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

/* The parcel holds the whole message, which a stage may take only slice by slice. True if any
 * moved. */
static bool unpack(struct mailbox *mailbox, covey_request *receive)
{
    struct transfer *transfer = &receive->transfer;
    bool moved = false;
    for (; transfer_is_ready(receive); moved = true) {
        post_copy(&mailbox->post, &transfer->parcel, transfer->done * transfer_width(receive),
                  transfer_slice(receive), transfer_bytes(receive), 0);
        if (transfer_count(receive)) {
            post_return(&mailbox->post, &transfer->parcel);
            mailbox_end(mailbox, receive, COVEY_OK);
            return true;
        }
    }
    return moved;
}

/* Whether it is too long for an eager parcel, and stays on this host. */
static bool is_bulk(const struct mailbox *mailbox, const covey_request *request)
{
    int peer = request->transfer.peer;
    return peer != ANY_PEER && bytes_of(&request->call) > LINK_EAGER_BYTES &&
           post_is_near(&mailbox->post, peer);
}

static void settle_slices(const struct mailbox *mailbox, covey_request *request)
{
    request->transfer.has_half_slices =
        is_bulk(mailbox, request) && bytes_of(&request->call) <= BRIEF_MESSAGE_BYTES;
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
    settle_slices(mailbox, receive);
    if (is_bulk(mailbox, receive))
        post_invite(&mailbox->post, notice->peer, POST_NO_TAG);
    struct correspondent *peer = &mailbox->peers[notice->peer];
    request_move(receive, receive->transfer.has_parcel        ? &mailbox->landing
                          : notice->header.op == PACKET_START ? &peer->receiving
                                                              : &peer->accepting);
    if (receive->transfer.has_parcel &&
        post_fits(&mailbox->post, &notice->parcel, bytes_of(&receive->call)))
        unpack(mailbox, receive);
}

static void post_receive(struct mailbox *mailbox, covey_request *receive)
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

static void receive_slice(struct mailbox *mailbox, covey_request *receive,
                          const struct parcel *parcel)
{
    if (!post_fits(&mailbox->post, parcel, transfer_bytes(receive)))
        return;
    bool is_large = caching_is_outgrown(mailbox->topo, 0, bytes_of(&receive->call));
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
        moved |= healthy(mailbox) && unpack(mailbox, receive);
    return moved;
}

/* ---- Packets out ---- */

/* How a message goes that is not offered. */
static enum packet eager_packet(const struct mailbox *mailbox, const struct call *call)
{
    bool is_near = post_is_near(&mailbox->post, call->peer);
    size_t most = is_near       ? LINK_EAGER_BYTES
                  : call->stage ? MESSAGE_SLICE_BYTES
                                : POST_PARCEL_BYTES;
    return bytes_of(call) > most                                            ? PACKET_OFFER
           : is_near && bytes_of(call) && bytes_of(call) <= POST_TINY_BYTES ? PACKET_TINY
                                                                            : PACKET_EAGER;
}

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

/* ---- Calls ---- */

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
    settle_slices(mailbox, request);
    request->transfer.id = mailbox->next_id++;
    list_append(&mailbox->peers[call->peer].outbox, &request->node);
    send_to(mailbox, &mailbox->peers[call->peer]); /* before anything is read */
}

bool mailbox_is_idle(const struct mailbox *mailbox)
{
    return list_empty(&mailbox->pending) && list_empty(&mailbox->unmatched);
}

bool mailbox_send_now(struct mailbox *mailbox, const struct call *call)
{
    struct signature header = call->signature;
    header.op = (uint8_t)eager_packet(mailbox, call);
    header.sequence = mailbox->next_id++;
    return list_empty(&mailbox->peers[call->peer].outbox) &&
           post_send(&mailbox->post, call->peer, &header, parcel_of(header.op), call->input,
                     bytes_of(call));
}

bool mailbox_receive_now(struct mailbox *mailbox, const struct call *call)
{
    const struct signature *header =
        mailbox_is_idle(mailbox) ? post_peek(&mailbox->post, call->peer, true) : NULL;
    struct signature expected = call->signature;
    expected.kind = CALL_SEND;
    expected.op = (uint8_t)eager_packet(mailbox, call);
    if (!header || header->count != expected.count || header->manner != expected.manner)
        return false;
    struct parcel parcel = post_take(&mailbox->post, call->peer, parcel_of(expected.op));
    return post_unpack(&mailbox->post, &parcel, call->output, bytes_of(call));
}
