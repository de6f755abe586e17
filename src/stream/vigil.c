#include "stream/vigil.h"

#include <stdlib.h>

void vigil_end(struct vigil *vigil, covey_status status)
{
    covey_request *request = vigil->request;
    meeting_leave(&vigil->ticket);
    free(vigil);
    request_finish(request, status);
}

/* A kernel that gave up on its own may be ahead of the failure that it causes. */
static covey_status verdict(struct vigil *vigil, int64_t now)
{
    struct seat *seat = vigil->ticket.seat;
    uint64_t sequence = vigil->request->call.signature.sequence;
    enum ticket_state state = meeting_state(&vigil->ticket);
    if (state == TICKET_WAITING)
        return COVEY_PENDING;
    if (state == TICKET_LAUNCHED) {
        if (SHARED_LOAD(vigil->outcome->ended) < sequence && !seat_is_lost(seat, now))
            return COVEY_PENDING;
        /* On a window, it may have read the buffers of a peer that had given up. */
        if (SHARED_LOAD(vigil->outcome->succeeded) >= sequence)
            return vigil->request->call.window ? trace_status(seat->trace) : COVEY_OK;
    }
    covey_status status = engine_status(seat->engine);
    return status == COVEY_OK ? COVEY_PENDING : status;
}

static enum pace keep_vigil(struct task *task, int64_t now)
{
    struct vigil *vigil = CONTAINER(task, struct vigil, task);
    struct seat *seat = vigil->ticket.seat;
    covey_status status = verdict(vigil, now);
    if (status == COVEY_PENDING)
        return PACE_WAITING;
    struct device_scope scope = device_enter(seat->device);
    vigil_end(vigil, status);
    device_leave(scope);
    seat->in_flight--;
    seat_settle(seat, &seat->unsettled);
    return PACE_DONE;
}

struct vigil *vigil_new(struct seat *seat, covey_request *request, bool meets)
{
    struct vigil *vigil = malloc(sizeof *vigil);
    if (vigil)
        *vigil = (struct vigil){
            .task.poll = keep_vigil,
            .ticket = {.seat = seat,
                       .request = request,
                       .state = meets ? TICKET_WAITING : TICKET_LAUNCHED},
            .request = request,
            .outcome = meets ? &seat->commons->met : &seat_station(seat)->beacon.outcome,
        };
    return vigil;
}

void vigil_keep(struct vigil *vigil)
{
    struct seat *seat = vigil->ticket.seat;
    seat_owe(seat, &seat->unsettled);
    seat->in_flight++;
    poller_add(HELPER, &vigil->task);
}
