/* Ends a collective's request once the stream has run it, which the helper sees. */
#ifndef STREAM_VIGIL_H
#define STREAM_VIGIL_H

#include "stream/meeting.h"

struct vigil {
    struct task task;
    struct ticket ticket; /* is TICKET_LAUNCHED from the start unless the call goes to a meeting */
    covey_request *request;
    const struct outcome *outcome;
};

/* NULL if memory is short. */
struct vigil *vigil_new(struct seat *seat, covey_request *request, bool meets);

/* Each of these frees the vigil in the end. The second needs its device entered. */
void vigil_keep(struct vigil *vigil);
void vigil_end(struct vigil *vigil, covey_status status);

#endif
