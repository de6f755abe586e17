/* Sockets of one machine: whole packets under an abstract name, which vanishes with its listener.
 * No call blocks but socket_poll, none raises SIGPIPE, and no child inherits a socket. Like system
 * calls they fail with -1 or false and errno, since only the caller knows which failures matter. */
#ifndef NET_SOCKET_H
#define NET_SOCKET_H

#include <poll.h>
#include <sys/types.h>

#include "base/common.h"

/* EADDRINUSE: the name is taken. */
int socket_listen(const char *name);
/* ECONNREFUSED: nobody listens. EAGAIN: the listener's queue is full. */
int socket_connect(const char *name);
/* The same two for a stream of bytes, such as a wire. */
int socket_listen_for_streams(const char *name);
int socket_connect_stream(const char *name);
/* The kernel's word that the other end belongs to this process's user. */
bool socket_is_own_users(int socket);
/* EAGAIN: nobody is waiting. */
int socket_accept(int listener);
void socket_close(int socket);

/* Whether a send or a receive that failed with this errno has left the connection as it was, and
 * may just be made again. A kernel that is short of memory for a moment fails them so. */
bool socket_may_retry(int code);

/* Waits for an event, through any signals. False if the deadline came first. */
bool socket_poll(struct pollfd *sockets, size_t count, int64_t deadline);
/* The same for a packet or a hang-up on one socket. */
bool socket_wait(int socket, int64_t deadline);

/* `descriptor` travels with the packet, unless it is -1. */
bool socket_send(int socket, const void *packet, size_t bytes, int descriptor);

/* Gives the next packet's full length, of which at most `bytes` are stored, or 0 if the peer has
 * hung up. EAGAIN: there is none yet. A descriptor that came with it is never opened. */
ssize_t socket_receive(int socket, void *packet, size_t bytes);
/* The same, but leaves the packet where it is. */
ssize_t socket_peek(int socket, void *packet, size_t bytes);
/* With forks held: drops the next packet and gives its descriptor, tracked. */
int socket_receive_descriptor(int socket);

#endif
