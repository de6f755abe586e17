#include "stream/meeting.h"

#include "base/error.h"
#include "exec/waiter.h"
#include "stream/direct.h"

static struct ticket *first_ticket(const struct crew *crew, int rank)
{
    const struct list *tickets = &crew->tickets[rank];
    return list_empty(tickets) ? NULL : CONTAINER(tickets->next, struct ticket, node);
}

const struct call *meeting_next_call(const struct crew *crew, int rank)
{
    const struct ticket *ticket = first_ticket(crew, rank);
    return ticket ? &ticket->request->call : NULL;
}

static bool others_are_here(const struct seat *seat)
{
    for (int rank = 0; rank < seat->trace->size; rank++)
        if (rank != seat->trace->rank && !first_ticket(seat->crew, rank))
            return false;
    return true;
}

/* The ticket's owner may free it from the last store on. */
static void close_ticket(struct ticket *ticket, enum ticket_state state)
{
    struct bell *bell = &ticket->seat->trace->mine->bell;
    list_remove(&ticket->node);
    atomic_store_explicit(&ticket->state, state, memory_order_release);
    bell_ring(bell);
}

static covey_status follow_all(const struct ticket *last, void *stream, uint64_t capture)
{
    const struct crew *crew = last->seat->crew;
    for (int rank = 0; rank < last->seat->trace->size; rank++) {
        const struct ticket *ticket = first_ticket(crew, rank);
        if (ticket->ready && (ticket != last || !last->request->stream))
            TRY(device_await(stream, ticket->ready, false));
        if (ticket->seat->has_graphs && ticket->request->stream)
            TRY(device_await(stream, ticket->seat->chain.order, capture));
    }
    return chain_follow(&crew->chain, stream, capture);
}

static covey_status launch_for_all(const struct ticket *last, uint64_t capture)
{
    struct seat *seat = last->seat;
    const covey_request *requests[SCRIPT_RANKS];
    bool watched = false;
    for (int rank = 0; rank < seat->trace->size; rank++) {
        requests[rank] = first_ticket(seat->crew, rank)->request;
        watched |= !requests[rank]->detached;
    }
    TRY(direct_match(seat->trace, requests));
    void *stream = last->request->stream ? last->request->stream : seat->side;
    TRY(follow_all(last, stream, capture));
    TRY(direct_enqueue(seat, requests, stream));
    uint64_t sequence = last->request->call.signature.sequence;
    struct flag_step outcome[] = {{FLAG_WRITE_64, &seat->commons->met.succeeded, sequence},
                                  {FLAG_WRITE_64, &seat->commons->met.ended, sequence}};
    if (watched && !capture)
        TRY(device_flags(stream, outcome, LENGTH(outcome)));
    return chain_extend(&seat->crew->chain, stream, capture);
}

/* Streams that two threads first give work at the same moment can end up in one hardware queue,
 * where their graphs would later wait for each other. The work clears a byte that nobody uses. */
static covey_status break_in(struct seat *seat, void *stream)
{
    static_assert(sizeof(struct tally) < TALLY_BYTES, "the tally's last byte is spare");
    if (!stream || stream == seat->known_stream || seat->trace->size == 1)
        return COVEY_OK;
    seat->known_stream = stream;
    char *spare = seat->pools.small.bases[seat->trace->rank] + TALLY_BYTES - 1;
    pthread_mutex_lock(&seat->crew->lock);
    covey_status status = device_zero(stream, spare, 1);
    pthread_mutex_unlock(&seat->crew->lock);
    return status;
}

/* A call with no stream may return before its meeting, which must not follow later replays. So its
 * event stands for the earlier ones too. */
static covey_status mark_ready(struct ticket *ticket)
{
    struct seat *seat = ticket->seat;
    void *stream = ticket->request->stream;
    TRY(break_in(seat, stream));
    ticket->ready = atomic_exchange(&seat->spare_event, NULL);
    if (!ticket->ready)
        TRY(device_event_make(&ticket->ready));
    if (stream || !seat->has_graphs)
        return device_record(stream ? stream : GPU_LEGACY_STREAM, ticket->ready, false);
    TRY(chain_streams(GPU_LEGACY_STREAM, seat->side));
    TRY(chain_follow(&seat->chain, seat->side, 0));
    return device_record(seat->side, ticket->ready, false);
}

static void hold_meeting(struct ticket *last, uint64_t capture)
{
    struct seat *seat = last->seat;
    covey_status status = launch_for_all(last, capture);
    if (status != COVEY_OK)
        trace_fail(seat->trace, status, covey_last_error());
    last->launcher = true;
    for (int rank = 0; rank < seat->trace->size; rank++)
        close_ticket(first_ticket(seat->crew, rank), status ? TICKET_VOID : TICKET_LAUNCHED);
}

/* Unless the ticket `is_ready`, only if it is the last. */
static bool leave_ticket(struct ticket *ticket, uint64_t capture, bool is_ready)
{
    struct seat *seat = ticket->seat;
    pthread_mutex_lock(&seat->crew->lock);
    bool last = others_are_here(seat);
    if (last || is_ready)
        list_append(&seat->crew->tickets[seat->trace->rank], &ticket->node);
    if (last)
        hold_meeting(ticket, capture);
    pthread_mutex_unlock(&seat->crew->lock);
    return last || is_ready;
}

void meeting_arrive(struct ticket *ticket, uint64_t capture)
{
    struct seat *seat = ticket->seat;
    if (seat_should_log(seat, &ticket->request->call.signature))
        seat_log(seat, &ticket->request->call.signature,
                 "meets on the host, and runs straight between the ranks' buffers");
    if (ticket->request->stream && leave_ticket(ticket, capture, false))
        return;
    if (seat_fail(seat, mark_ready(ticket)) == COVEY_OK)
        leave_ticket(ticket, capture, true);
    else
        ticket->state = TICKET_VOID;
}

void meeting_leave(struct ticket *ticket)
{
    if (ticket->ready)
        device_event_destroy(atomic_exchange(&ticket->seat->spare_event, ticket->ready));
}

enum ticket_state meeting_state(struct ticket *ticket)
{
    struct seat *seat = ticket->seat;
    if (ticket->state == TICKET_WAITING && engine_status(seat->engine) != COVEY_OK) {
        pthread_mutex_lock(&seat->crew->lock);
        if (ticket->state == TICKET_WAITING)
            close_ticket(ticket, TICKET_VOID);
        pthread_mutex_unlock(&seat->crew->lock);
    }
    return ticket->state;
}

covey_status meeting_await(struct ticket *ticket, uint64_t capture)
{
    struct seat *seat = ticket->seat;
    struct waiter waiter;
    waiter_init(&waiter, NULL, engine_spins(seat->engine), seat->engine->spin);
    while (meeting_state(ticket) == TICKET_WAITING)
        waiter_step(&waiter, &seat->engine, 1);
    if (ticket->state == TICKET_VOID)
        return engine_status(seat->engine);
    if (ticket->launcher)
        return COVEY_OK;
    return chain_follow(&seat->crew->chain, ticket->request->stream, capture);
}
