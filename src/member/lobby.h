/* The listener of a host's first rank, and the connections that it is serving. Their number is
 * bounded, and one that has proved nothing soon makes way for the next, so strangers cannot hold up
 * a join. */
#ifndef MEMBER_LOBBY_H
#define MEMBER_LOBBY_H

#include <poll.h>

#include "net/auth.h"

#define LOBBY_GUESTS 128

struct guest {
    int socket; /* -1 once it has gone */
    int rank;   /* 0 until it has been handed the segment */
    bool ready; /* it has sent something or hung up */
    int64_t since;
    struct auth_nonces nonces;
};

struct lobby {
    int rank, listener;
    size_t count, room;                /* `room` shrinks if descriptors run out */
    struct guest guests[LOBBY_GUESTS]; /* oldest first */
};

covey_status lobby_open(struct lobby *lobby, int rank, const char *name, int64_t deadline);
/* Tells the remaining guests to call again. */
void lobby_close(struct lobby *lobby);

/* Lets in and challenges newcomers, and marks the guests that are ready, by `deadline` at the
 * latest. The caller serves those before it waits again. */
covey_status lobby_wait(struct lobby *lobby, int64_t deadline);

void guest_drop(struct guest *guest);
/* The same, but tells it to call again. */
void guest_put_off(struct guest *guest);

#endif
