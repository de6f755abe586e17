#include "exec/access.h"

#include "exec/transfer.h"

static enum call_kind kind_of(const covey_request *request)
{
    return request->call.signature.kind;
}

static bool moves_data(const covey_request *request)
{
    enum call_kind kind = kind_of(request);
    return kind == CALL_PUT || kind == CALL_GET || kind == CALL_ATOMIC_ADD;
}

covey_status access_fail_closed(struct trace *trace, int reader, int owner)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    text_add(&text, "rank %d reads from a window that ", reader);
    trace_describe_rank(&text, trace, owner);
    text_add(&text, " has freed; call covey_window_barrier before freeing it");
    return trace_fail(trace, COVEY_ERR_MISMATCH, cause);
}

bool access_ask(struct mailbox *mailbox, covey_request *request, enum access_verb verb)
{
    struct correspondent *peer = &mailbox->peers[request->transfer.peer];
    union access_header header = {
        .offset = request->call.offset, .amount = request->call.signature.count, .verb = verb};
    if (peer->asked - peer->answered == MOST_QUESTIONS ||
        !access_tell(mailbox, request, header, NULL))
        return false;
    peer->asked++;
    peer->is_written = false;
    return true;
}

/* ---- Calls that move data ---- */

static size_t next_offset(const covey_request *request)
{
    return request->call.offset + request->transfer.done;
}

static void put_in_place(struct mailbox *mailbox, covey_request *put, const struct part *part)
{
    int signal = put->call.signature.root;
    access_copy(mailbox->post.copy, part->base + next_offset(put), transfer_slice(put),
                transfer_bytes(put));
    if (!transfer_count(put))
        return;
    if (signal != NO_SIGNAL)
        part_signal(part, signal);
    mailbox_end(mailbox, put, COVEY_OK);
}

static void add_in_place(struct mailbox *mailbox, covey_request *add, const struct part *part)
{
    uint64_t before = part_add(part, add->call.offset, add->call.signature.count);
    if (transfer_left(add))
        memcpy(transfer_slice(add), &before, sizeof before);
    mailbox_end(mailbox, add, COVEY_OK);
}

static void get_in_place(struct mailbox *mailbox, covey_request *get, const struct part *part)
{
    access_copy(mailbox->post.copy, transfer_slice(get), part->base + next_offset(get),
                transfer_bytes(get));
    if (transfer_count(get))
        mailbox_end(mailbox, get, COVEY_OK);
}

static bool work_in_place(struct mailbox *mailbox, covey_request *request, const struct part *part)
{
    struct trace *trace = &mailbox->member->trace;
    if (!transfer_is_ready(request))
        return false;
    if (part_is_closed(part))
        mailbox_end(mailbox, request,
                    request->call.output_layout.total
                        ? access_fail_closed(trace, trace->rank, request->transfer.peer)
                        : COVEY_OK);
    else if (kind_of(request) == CALL_PUT)
        put_in_place(mailbox, request, part);
    else if (kind_of(request) == CALL_GET)
        get_in_place(mailbox, request, part);
    else
        add_in_place(mailbox, request, part);
    return true;
}

static bool send_write(struct mailbox *mailbox, covey_request *request)
{
    struct correspondent *peer = &mailbox->peers[request->transfer.peer];
    const struct signature *signature = &request->call.signature;
    bool puts = kind_of(request) == CALL_PUT;
    bool is_last = transfer_bytes(request) == transfer_left(request);
    union access_header header = {.offset = next_offset(request),
                                  .amount = puts ? transfer_bytes(request) : signature->count,
                                  .verb = puts ? VERB_PUT : VERB_ADD,
                                  .signal = (int16_t)(is_last ? signature->root : NO_SIGNAL)};
    if (!transfer_is_ready(request) ||
        !access_tell(mailbox, request, header, transfer_slice(request)))
        return false;
    peer->is_written = true;
    if (transfer_count(request))
        request_move(request, &peer->flushing);
    return true;
}

static bool send_read(struct mailbox *mailbox, covey_request *request)
{
    if (!access_ask(mailbox, request, kind_of(request) == CALL_GET ? VERB_GET : VERB_FETCH_ADD))
        return false;
    request->transfer.id = mailbox->peers[request->transfer.peer].asked;
    request_move(request, &mailbox->peers[request->transfer.peer].asking);
    return true;
}

/* ---- The mailbox's calls ---- */

void access_submit(struct mailbox *mailbox, covey_request *request)
{
    enum call_kind kind = kind_of(request);
    if (moves_data(request)) {
        request->call.window->queued++;
        request_move(request, &mailbox->peers[request->call.peer].accesses);
    } else if (kind == CALL_WAIT_SIGNAL || kind == CALL_TAKE_SIGNAL) {
        struct panel *panel = exposure_own(request->call.window)->panel;
        request->transfer.stall.counter = &panel->counters[request->call.signature.root].value;
        request_move(request, &mailbox->waiting);
    } else if (kind == CALL_GET_BOXES) {
        request_move(request, &mailbox->peers[request->call.peer].accesses);
    } else {
        walk_begin(mailbox, request);
    }
}

void access_forget(covey_request *request)
{
    if (moves_data(request))
        request->call.window->queued--;
}

/* A get that is unanswered may have yet to read what a later call would overwrite. */
static bool would_overtake(const struct correspondent *peer, const covey_request *request)
{
    bool writes = kind_of(request) != CALL_GET;
    list_each (covey_request, earlier, &peer->asking, node)
        if (writes && kind_of(earlier) == CALL_GET && earlier->call.window == request->call.window)
            return true;
    return false;
}

bool access_send(struct mailbox *mailbox, struct correspondent *peer)
{
    covey_request *request = request_first(&peer->accesses);
    if (!request)
        return false;
    const struct part *part = exposure_part(request->call.window, request->transfer.peer);
    if (kind_of(request) == CALL_GET_BOXES) {
        boxes_step(mailbox, request);
        return true;
    }
    if (!moves_data(request))
        return walk_send(mailbox, request, part);
    if (part)
        return work_in_place(mailbox, request, part);
    if (would_overtake(peer, request))
        return false;
    return (request->call.output_layout.total ? send_read : send_write)(mailbox, request);
}

/* An answer that no call is waiting for by its number is a flush's. */
bool access_hear(struct mailbox *mailbox, int rank, union access_header header)
{
    struct correspondent *peer = &mailbox->peers[rank];
    covey_request *asker = request_first(&peer->asking);
    if (asker && asker->transfer.id != peer->answered + 1)
        asker = NULL;
    bool wants_slice = asker && kind_of(asker) == CALL_GET;
    if (peer->answered == peer->asked || wants_slice != (header.verb == VERB_SLICE) ||
        (wants_slice && header.amount != transfer_bytes(asker))) {
        post_refuse(&mailbox->post, rank);
        return false;
    }
    if (asker && !transfer_is_ready(asker))
        return false;
    struct parcel parcel = post_take(&mailbox->post, rank, access_parcel(&header));
    if (wants_slice && !post_unpack(&mailbox->post, &parcel, transfer_slice(asker), header.amount))
        return false;
    if (asker && !wants_slice)
        memcpy(transfer_slice(asker), &header.amount, sizeof header.amount);
    if (asker && !transfer_count(asker))
        return true;
    peer->answered++;
    if (asker)
        mailbox_end(mailbox, asker, COVEY_OK);
    return true;
}

static bool poll_one(struct mailbox *mailbox, covey_request *request)
{
    const struct signature *call = &request->call.signature;
    const struct part *own = exposure_own(request->call.window);
    if (kind_is(call->kind, KIND_NO_DATA))
        return walk_poll(mailbox, request);
    if (call->kind == CALL_TAKE_SIGNAL ? !part_take(own, call->root, call->count)
                                       : !part_holds(own, call->root, call->wire, call->count))
        return false;
    mailbox_end(mailbox, request, COVEY_OK);
    return true;
}

bool access_poll(struct mailbox *mailbox)
{
    bool moved = false;
    list_each (covey_request, request, &mailbox->waiting, node)
        moved |= poll_one(mailbox, request);
    if (mailbox->is_retired)
        list_each (covey_request, request, &mailbox->waiting, node)
            mailbox_end(mailbox, request, COVEY_ERR_STALE);
    return moved;
}
