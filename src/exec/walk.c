/* The one-sided calls that go from peer to peer, through each one's queue.
 *
 * A flush asks every peer before it waits for any. A barrier flushes, and then takes log n rounds,
 * in each of which a rank signals the one so far ahead, and takes the signal of the one so far
 * behind. An all-to-allv deals out its rows between two barriers. */
#include "device/dispatch.h"
#include "exec/access.h"

enum leg { LEG_ASK, LEG_HEAR, LEG_SIGNAL, LEG_SEE_OFF, LEG_TAKE, LEG_DEAL };

/* Has the request wait for that rank from now on, in that list. */
static void turn_to(struct mailbox *mailbox, covey_request *request, int rank, struct list *list)
{
    mailbox_count_in(mailbox, rank);
    mailbox_count_out(mailbox, request->transfer.peer);
    request->transfer.peer = rank;
    request_move(request, list);
}

static int partner(const struct mailbox *mailbox, const covey_request *barrier, int direction)
{
    const struct trace *trace = &mailbox->member->trace;
    return (trace->rank + trace->size + direction * (1 << barrier->transfer.round)) % trace->size;
}

static int counter_of(const covey_request *barrier)
{
    return COVEY_SIGNALS + barrier->transfer.round;
}

/* 0 unless it is an all-to-allv's first. */
static uint64_t seal_of(const covey_request *barrier)
{
    const struct dispatch *dispatch = barrier->call.details;
    bool deals = barrier->call.signature.kind == CALL_WINDOW_ALLTOALLV;
    return deals && !barrier->transfer.has_dealt ? dispatch->seal : 0;
}

static void deal_to(struct mailbox *mailbox, covey_request *request, int rank)
{
    request->transfer.leg = LEG_DEAL;
    turn_to(mailbox, request, rank, &mailbox->peers[rank].accesses);
}

static void end_barrier(struct mailbox *mailbox, covey_request *request)
{
    if (request->call.signature.kind != CALL_WINDOW_ALLTOALLV)
        mailbox_end(mailbox, request, COVEY_OK);
    else if (request->transfer.has_dealt)
        mailbox_end(mailbox, request, dispatch_end(mailbox, request));
    else if (dispatch_begin(mailbox, request))
        deal_to(mailbox, request, mailbox->member->trace.rank);
}

static void begin_round(struct mailbox *mailbox, covey_request *request)
{
    if (request->call.signature.kind == CALL_WINDOW_FLUSH ||
        1 << request->transfer.round >= mailbox->member->trace.size) {
        end_barrier(mailbox, request);
        return;
    }
    int ahead = partner(mailbox, request, 1);
    request->transfer.leg = LEG_SIGNAL;
    turn_to(mailbox, request, ahead, &mailbox->peers[ahead].accesses);
}

static bool has_business(const struct mailbox *mailbox, const covey_request *flush, int rank)
{
    const struct correspondent *peer = &mailbox->peers[rank];
    bool is_far = !exposure_part(flush->call.window, rank);
    if (flush->transfer.leg == LEG_HEAR)
        return is_far && peer->answered < peer->fence;
    return !list_empty(&peer->accesses) ||
           (is_far && (peer->is_written || peer->answered < peer->asked));
}

/* Goes to the first peer from `rank` on that the leg concerns, if there is one. */
static bool visit(struct mailbox *mailbox, covey_request *flush, int rank)
{
    int only = flush->call.peer, end = only == ANY_PEER ? mailbox->member->trace.size : only + 1;
    for (rank = rank > only ? rank : only; rank < end; rank++)
        if (has_business(mailbox, flush, rank)) {
            bool asks = flush->transfer.leg == LEG_ASK;
            turn_to(mailbox, flush, rank,
                    asks ? &mailbox->peers[rank].accesses : &mailbox->waiting);
            return true;
        }
    return false;
}

static void walk_on(struct mailbox *mailbox, covey_request *flush, int rank)
{
    if (visit(mailbox, flush, rank))
        return;
    bool was_asking = flush->transfer.leg == LEG_ASK;
    flush->transfer.leg = LEG_HEAR;
    if (!was_asking || !visit(mailbox, flush, 0))
        begin_round(mailbox, flush);
}

static bool send_flush(struct mailbox *mailbox, covey_request *flush, const struct part *part)
{
    struct correspondent *peer = &mailbox->peers[flush->transfer.peer];
    if (!part && peer->is_written && !access_ask(mailbox, flush, VERB_FLUSH))
        return false;
    peer->fence = peer->asked;
    walk_on(mailbox, flush, flush->transfer.peer + 1);
    return true;
}

/* Until the link has passed on its signal, a barrier needs the rank ahead. The one behind may well
 * finish and leave meanwhile. */
static bool see_off(struct mailbox *mailbox, covey_request *barrier)
{
    if (!post_flush(&mailbox->post, barrier->transfer.peer))
        return false;
    barrier->transfer.leg = LEG_TAKE;
    turn_to(mailbox, barrier, partner(mailbox, barrier, -1), &mailbox->waiting);
    return true;
}

static bool send_round(struct mailbox *mailbox, covey_request *barrier, const struct part *part)
{
    union access_header header = {
        .offset = seal_of(barrier), .verb = VERB_PUT, .signal = (int16_t)counter_of(barrier)};
    if (part)
        part_signal_round(part, header.signal, header.offset);
    else if (!access_tell(mailbox, barrier, header, NULL))
        return false;
    barrier->transfer.leg = LEG_SEE_OFF;
    if (!see_off(mailbox, barrier))
        request_move(barrier, &mailbox->waiting);
    return true;
}

static bool send_rows(struct mailbox *mailbox, covey_request *request)
{
    const struct trace *trace = &mailbox->member->trace;
    int next = (request->transfer.peer + 1) % trace->size;
    enum dealing dealing = dispatch_deal(mailbox, request);
    if (dealing != DEALING_DONE)
        return dealing == DEALING_MOVED;
    request->transfer.has_dealt = next == trace->rank;
    if (request->transfer.has_dealt)
        walk_begin(mailbox, request);
    else
        deal_to(mailbox, request, next);
    return true;
}

bool walk_send(struct mailbox *mailbox, covey_request *request, const struct part *part)
{
    if (request->transfer.leg == LEG_DEAL)
        return send_rows(mailbox, request);
    return (request->transfer.leg == LEG_ASK ? send_flush : send_round)(mailbox, request, part);
}

static bool take_round(struct mailbox *mailbox, covey_request *barrier)
{
    const struct part *own = exposure_own(barrier->call.window);
    uint64_t seal = seal_of(barrier);
    if (!part_take(own, counter_of(barrier), 1))
        return false;
    if (seal && part_take_seal(own, counter_of(barrier)) != seal) {
        dispatch_fail_mismatch(&mailbox->member->trace, barrier->transfer.peer);
        mailbox_end(mailbox, barrier, trace_status(&mailbox->member->trace));
        return true;
    }
    barrier->transfer.round++;
    begin_round(mailbox, barrier);
    return true;
}

bool walk_poll(struct mailbox *mailbox, covey_request *request)
{
    struct transfer *transfer = &request->transfer;
    if (transfer->leg == LEG_HEAR) {
        if (has_business(mailbox, request, transfer->peer))
            return false;
        walk_on(mailbox, request, transfer->peer + 1);
        return true;
    }
    return (transfer->leg == LEG_SEE_OFF ? see_off : take_round)(mailbox, request);
}

void walk_begin(struct mailbox *mailbox, covey_request *request)
{
    request->transfer.leg = LEG_ASK;
    request->transfer.round = 0;
    walk_on(mailbox, request, 0);
}
