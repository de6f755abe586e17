/* TCP sockets, IPv4 and IPv6 alike. None blocks or delays small writes, and no child inherits one.
 * They are polled and closed as socket.h's are. */
#ifndef NET_TCP_H
#define NET_TCP_H

#include "net/ip.h"
#include "net/socket.h"

/* Zeroes leave the choice to the kernel. */
struct port_range {
    uint16_t first, last;
};

/* Reads the value of a `variable` such as COVEY_PORTS: "50000-50999", "50000:50999", one port, or
 * blank. */
covey_status port_range_parse(const char *variable, const char *typed, struct port_range *out);

struct listener {
    int socket; /* -1 if there is none */
    uint16_t port;
};

/* Listens at `ip`, or for in6addr_any at all addresses of both families, on a free port of the
 * range. Fails with -1 and errno; EADDRINUSE means that no port was free. */
struct listener tcp_listen(const struct in6_addr *ip, struct port_range ports);

/* These fail with -1 and errno. A new connection turns writable once tcp_error has its outcome. It
 * comes `from` an address of this machine, unless that is in6addr_any. */
int tcp_connect_from(const struct in6_addr *from, const struct in6_addr *ip, uint16_t port);
int tcp_connect(const struct in6_addr *ip, uint16_t port);
int tcp_accept(int listener);

/* 0, or the errno with which the connection failed. */
int tcp_error(int socket);

/* The address of this end and of the other, or in6addr_any. */
struct in6_addr tcp_own_ip(int socket);
struct in6_addr tcp_peer_ip(int socket);

/* The bytes that the other end's kernel has yet to acknowledge; 0 if it never will. */
size_t tcp_undelivered(int socket);

/* Sends now any acknowledgement that the kernel is holding back. */
void tcp_acknowledge(int socket);

/* Has the close reset the connection, and discard what is unsent. */
void tcp_abandon(int socket);

/* Closes, and first discards what is unread, which would reset the connection. */
void tcp_close(int socket);

#endif
