/* Passes blocks between the processes of a host. A rank listens under a fresh name, which it tells
 * only its peers, along with a ticket that they show. The kernel keeps what they bring until the
 * rank takes it, so nobody waits here. A block that does not arrive is simply not mapped. */
#ifndef WINDOW_HANDOVER_H
#define WINDOW_HANDOVER_H

#include "window/window.h"

/* Plain bytes. */
struct handover_address {
    uint64_t name[2];
    unsigned char ticket[16];
};

struct handover {
    int listener;
    struct handover_address address;
};

/* clang-format off */
#define HANDOVER_INIT {.listener = -1}
/* clang-format on */

/* It listens only if the host has ranks in other processes. */
covey_status handover_open(struct handover *handover, const struct member *member,
                           struct handover_address *out);
void handover_close(struct handover *handover);

void handover_give(const struct handover_address *to, int seat, struct block *const *layers);

/* Calls `take` for each block that has come, whose descriptor the socket's next packet has. */
void handover_take(struct handover *handover, int seats,
                   void (*take)(void *argument, int seat, enum layer layer, int socket),
                   void *argument);

#endif
