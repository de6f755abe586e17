/* A strand that is a TCP connection. One end calls the other's gate. */
#ifndef RAIL_TCP_SOCKET_STRAND_H
#define RAIL_TCP_SOCKET_STRAND_H

#include "net/dial.h"
#include "rail/strand.h"

/* The connections of a rank's rails. */
struct switchboard {
    int poller; /* an epoll descriptor. Others may add to it, with an event's pointer NULL */
    size_t sockets;
    pthread_mutex_t *lock; /* of the strands, which a dial's handlers take */
};

/* Stirs the strands that have news. */
void switchboard_poll(struct switchboard *board);

/* Both need the loop's lock, and give NULL if memory is short. The first copies the caller's part
 * of `dial`, and moves no byte until it is through. The second takes over the socket either way. */
struct strand *socket_strand_call(struct switchboard *board, const struct dial *dial,
                                  const struct interfaces *own);
struct strand *socket_strand_take(struct switchboard *board, int socket);

#endif
