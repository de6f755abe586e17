/* Threads on one GPU meet on the host. Each leaves a ticket, and the last launches one kernel for
 * all, ordered by events. No stream ever waits for work that has yet to be enqueued, so it does not
 * matter how many streams share a hardware queue. */
#ifndef STREAM_MEETING_H
#define STREAM_MEETING_H

#include "stream/seat.h"

enum ticket_state { TICKET_WAITING, TICKET_LAUNCHED, TICKET_VOID };

struct ticket {
    struct list node;
    struct seat *seat;
    const covey_request *request;
    void *ready;   /* an event, if another stream may have to wait for this call's */
    bool launcher; /* the kernel is on this call's stream */
    _Atomic int state;
};

/* Leaves a ticket for a numbered call, ordered after what is on its stream now. If the request is
 * not detached, the commons get the outcome. A failure voids the ticket. */
void meeting_arrive(struct ticket *ticket, uint64_t capture);

/* Voids a ticket that still waits once the communicator has failed or closed. */
enum ticket_state meeting_state(struct ticket *ticket);

/* Waits for the meeting, and makes the call's stream wait for its kernel. */
covey_status meeting_await(struct ticket *ticket, uint64_t capture);

/* For a ticket that no longer waits. */
void meeting_leave(struct ticket *ticket);

/* The rank's oldest call that waits, or NULL. The caller has the crew's lock. */
const struct call *meeting_next_call(const struct crew *crew, int rank);

#endif
