/* Why a message waits. A peer that is gone may have sent its part first, so all that it sent is
 * read before any request fails for want of it. */
#include "base/clock.h"
#include "exec/access.h"
#include "trace/recorder.h"

#define PROBES_PER_LOOK 8
/* Ranks that end by _exit die one by one, and the last messages among the others should get by. */
#define BYSTANDERS_AFTER SECOND

static void drain(struct mailbox *mailbox)
{
    while (mailbox_advance(mailbox))
        continue;
}

/* Whether the request is merely waiting for its own stage, with the peer's part at hand. */
static bool has_arrived(struct mailbox *mailbox, const covey_request *request)
{
    const struct transfer *transfer = &request->transfer;
    if (!request->call.stage || transfer->peer == ANY_PEER)
        return false;
    if (transfer->has_parcel)
        return post_filled(&transfer->parcel) >= signature_bytes(&request->call.signature);
    return (post_peek(&mailbox->post, transfer->peer, false) &&
            !mailbox->peers[transfer->peer].is_starved) ||
           (request->call.window && exposure_part(request->call.window, transfer->peer));
}

static void fail_for_death(struct mailbox *mailbox, const covey_request *request, int rank,
                           bool alone)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    watch_describe_loss(&text, mailbox->member, &request->call.signature, rank, DEAD);
    (alone ? trace_fail_alone : trace_fail)(&mailbox->member->trace, COVEY_ERR_PEER_LOST, cause);
}

static void end_for_leave(struct mailbox *mailbox, covey_request *request, int rank)
{
    request->left_peer = rank;
    mailbox_end(mailbox, request, COVEY_ERR_PEER_LOST);
}

static void check_peer(struct mailbox *mailbox, int rank)
{
    struct trace *trace = &mailbox->member->trace;
    if (mailbox->peers[rank].requests)
        watch_ask(mailbox->member, rank);
    enum presence presence = watch_presence(mailbox->member, rank);
    if (presence == PRESENT && !atomic_load(&trace_record_of(trace, rank)->finder))
        return;
    if (presence != PRESENT)
        link_recall_parcels(mailbox->post.link, rank);
    drain(mailbox);
    if (proxy_is_behind(mailbox, rank))
        return;
    /* The news that it has failed can overtake what it had sent before. */
    if (presence == PRESENT && !trace_is_mate(trace, rank) &&
        mesh_has_mail_under_way(mailbox->member->mesh, rank))
        return;
    list_each (covey_request, request, &mailbox->pending, transfer.pending) {
        int peer = request->transfer.peer;
        bool needs = peer == rank || (peer == ANY_PEER && presence == DEAD);
        if (!needs || has_arrived(mailbox, request))
            continue;
        if (trace_adopt(trace, rank) != COVEY_OK)
            return;
        if (presence == DEAD)
            fail_for_death(mailbox, request, rank, false);
        else
            end_for_leave(mailbox, request, rank);
    }
}

/* A receive from anyone, or a wait for a signal, is hopeless once all the others have left. */
static void check_company(struct mailbox *mailbox)
{
    const struct trace *trace = &mailbox->member->trace;
    int last = -1;
    for (int rank = 0; rank < trace->size; rank++) {
        if (rank == trace->rank)
            continue;
        if (watch_presence(mailbox->member, rank) != LEFT || proxy_is_behind(mailbox, rank)) {
            watch_ask(mailbox->member, rank);
            return;
        }
        last = rank;
    }
    drain(mailbox);
    list_each (covey_request, request, &mailbox->pending, transfer.pending)
        if (request->transfer.peer == ANY_PEER && last >= 0)
            end_for_leave(mailbox, request, last);
}

static bool has_turn(const struct mailbox *mailbox, int rank)
{
    int size = mailbox->member->trace.size;
    return (rank - mailbox->next_probe + size) % size < PROBES_PER_LOOK;
}

static bool worth_a_probe(const struct mailbox *mailbox, int rank)
{
    if (mailbox->peers[rank].requests || link_lends_to(mailbox->post.link, rank))
        return true;
    return mailbox->open_receives && has_turn(mailbox, rank);
}

static const covey_request *find_long_wait(struct mailbox *mailbox, int64_t now)
{
    list_each (covey_request, request, &mailbox->pending, transfer.pending) {
        int64_t since = request->transfer.stall.since;
        if (since && now - since >= BYSTANDERS_AFTER && !has_arrived(mailbox, request))
            return request;
    }
    return NULL;
}

/* A long wait also ends for the death of a rank that it does not need. That fails this rank alone,
 * and not before it has caught up with the dead one, so that nobody loses a call which that rank
 * has finished. */
static void check_bystanders(struct mailbox *mailbox, int64_t now)
{
    struct trace *trace = &mailbox->member->trace;
    const covey_request *request = find_long_wait(mailbox, now);
    for (int rank = 0; request && rank < trace->size; rank++) {
        if (rank == trace->rank || mailbox->peers[rank].requests || !has_turn(mailbox, rank) ||
            watch_presence(mailbox->member, rank) != DEAD)
            continue;
        if (atomic_load(&trace_record_of(trace, rank)->history.finished) >
            atomic_load(&trace->mine->history.finished))
            continue;
        if (trace_adopt(trace, rank) == COVEY_OK)
            fail_for_death(mailbox, request, rank, true);
        return;
    }
}

void mailbox_watch(struct mailbox *mailbox, int64_t warn_after, int64_t now)
{
    const struct trace *trace = &mailbox->member->trace;
    for (int rank = 0; rank < trace->size; rank++)
        if (rank != trace->rank && worth_a_probe(mailbox, rank))
            check_peer(mailbox, rank);
    check_bystanders(mailbox, now);
    mailbox->next_probe = (mailbox->next_probe + PROBES_PER_LOOK) % trace->size;
    if (mailbox->open_receives)
        check_company(mailbox);

    bool has_listened = false;
    list_each (covey_request, request, &mailbox->pending, transfer.pending) {
        struct stall *stall = &request->transfer.stall;
        stall->peer = request->transfer.peer;
        stall->blocks = atomic_load(&request->blocks);
        flight_note_wait(request->logged.flight, stall->peer, stall->blocks,
                         stall->moves != request->transfer.done);
        stall->moves = request->transfer.done;
        if (stall->peer == ANY_PEER && !has_listened) {
            has_listened = true;
            watch_anyone(mailbox->member, stall, now);
        }
        stall->warn_after = now < mailbox->quiet_until ? FOREVER : warn_after;
        bool warned = stall->warned;
        watch_message(mailbox->member, stall, now);
        if (stall->warned != warned)
            mailbox->quiet_until = clock_after(now, warn_after);
    }
}
