#include "net/tcp.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/parse.h"
#include "net/forks.h"

#define BACKLOG 65535    /* the kernel cuts it to its own limit */
#define SILENT_SECONDS 5 /* for which the kernel keeps a caller that has said nothing to itself */
#define IDLE_SECONDS 120 /* before a probe; a NAT forgets a connection after some minutes */
#define DISCARD_ROUNDS 16

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

covey_status port_range_parse(const char *variable, const char *typed, struct port_range *out)
{
    char text[64];
    int first = 0, last = 0;
    TRY(parse_text(variable, typed, text, sizeof text));
    char *dash = strpbrk(text, "-:");
    bool blank = !text[0];
    if (dash)
        *dash = '\0';
    if (!blank &&
        (parse_integer("the port", text, 1, UINT16_MAX, &first) != COVEY_OK ||
         parse_integer("the port", dash ? dash + 1 : text, first, UINT16_MAX, &last) != COVEY_OK))
        return error_set(COVEY_ERR_ARGUMENT,
                         "%s is \"%s\"; give the first and the last port, from 1 to "
                         "65535, as in 50000-50999",
                         variable, typed);
    *out = (struct port_range){(uint16_t)first, (uint16_t)last};
    return COVEY_OK;
}

static union socket_address address_of(const struct in6_addr *ip, uint16_t port)
{
    union socket_address address = {0};
    if (IN6_IS_ADDR_V4MAPPED(ip))
        address.v4 = (struct sockaddr_in){
            .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = ip->s6_addr32[3]};
    else
        address.v6 = (struct sockaddr_in6){
            .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = *ip};
    return address;
}

static socklen_t length_of(const union socket_address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

static void set_option(int socket, int level, int option, int value)
{
    setsockopt(socket, level, option, &value, sizeof value);
}

static void tune(int socket)
{
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, IDLE_SECONDS);
}

/* With SO_REUSEADDR on callers too, no connection of ours keeps a later listener from its port. */
static int open_socket(int family)
{
    forks_hold();
    int fd = forks_track(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    forks_release();
    if (fd >= 0) {
        tune(fd);
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    }
    return fd;
}

static struct listener listen_at(const struct in6_addr *ip, uint16_t port)
{
    union socket_address address = address_of(ip, port);
    socklen_t length = length_of(&address);
    int fd = open_socket(address.any.sa_family);
    if (fd < 0)
        return (struct listener){.socket = -1};
    if (address.any.sa_family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    set_option(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, SILENT_SECONDS);
    if (bind(fd, &address.any, length) != 0 || listen(fd, BACKLOG) != 0 ||
        getsockname(fd, &address.any, &length) != 0) {
        socket_close(fd);
        return (struct listener){.socket = -1};
    }
    return (struct listener){fd, ntohs(address.v4.sin_port)};
}

static struct listener listen_in(const struct in6_addr *ip, struct port_range ports)
{
    /* The processes of a machine start at different ports, so that each tries few. */
    unsigned count = ports.last - ports.first + 1U, start = (unsigned)getpid() % count;
    struct listener listener = {.socket = -1};
    for (unsigned i = 0; i < count; i++) {
        listener = listen_at(ip, (uint16_t)(ports.first + (start + i) % count));
        if (listener.socket >= 0 || errno != EADDRINUSE)
            break;
    }
    return listener;
}

struct listener tcp_listen(const struct in6_addr *ip, struct port_range ports)
{
    struct listener listener = listen_in(ip, ports);
    if (listener.socket >= 0 || errno != EAFNOSUPPORT || !IN6_IS_ADDR_UNSPECIFIED(ip))
        return listener;
    struct in6_addr any_v4 = ip_from_v4(&(uint32_t){INADDR_ANY});
    return listen_in(&any_v4, ports);
}

/* The port is left to connect(), which may give one port to connections with different ends. */
static bool bind_caller(int socket, const struct in6_addr *from)
{
    union socket_address address = address_of(from, 0);
    set_option(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    return bind(socket, &address.any, length_of(&address)) == 0;
}

int tcp_connect_from(const struct in6_addr *from, const struct in6_addr *ip, uint16_t port)
{
    union socket_address address = address_of(ip, port);
    int fd = open_socket(address.any.sa_family);
    if (fd < 0 || ((ip_is_any(from) || bind_caller(fd, from)) &&
                   (connect(fd, &address.any, length_of(&address)) == 0 || errno == EINPROGRESS)))
        return fd;
    socket_close(fd);
    return -1;
}

int tcp_connect(const struct in6_addr *ip, uint16_t port)
{
    return tcp_connect_from(&in6addr_any, ip, port);
}

int tcp_accept(int listener)
{
    int fd = socket_accept(listener);
    if (fd >= 0)
        tune(fd);
    return fd;
}

/* A call to a free port of this machine may be given that very port, and then reaches itself. */
static bool has_reached_itself(int socket)
{
    union socket_address own = {0}, other = {0};
    return getsockname(socket, &own.any, &(socklen_t){sizeof own}) == 0 &&
           getpeername(socket, &other.any, &(socklen_t){sizeof other}) == 0 &&
           memcmp(&own.v6, &other.v6, sizeof own.v6) == 0;
}

int tcp_error(int socket)
{
    int code = 0;
    if (getsockopt(socket, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code}) != 0)
        return errno;
    return !code && has_reached_itself(socket) ? ECONNREFUSED : code;
}

struct in6_addr tcp_own_ip(int socket)
{
    union socket_address address = {0};
    struct in6_addr ip = in6addr_any;
    if (getsockname(socket, &address.any, &(socklen_t){sizeof address}) == 0)
        ip_from_socket_address(&address.any, &ip);
    return ip;
}

struct in6_addr tcp_peer_ip(int socket)
{
    union socket_address address = {0};
    struct in6_addr ip = in6addr_any;
    if (getpeername(socket, &address.any, &(socklen_t){sizeof address}) == 0)
        ip_from_socket_address(&address.any, &ip);
    return ip;
}

size_t tcp_undelivered(int socket)
{
    int waiting = 0;
    struct tcp_info info = {0};
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    bool ended = info.tcpi_state == TCP_CLOSE || ioctl(socket, SIOCOUTQ, &waiting) != 0;
    return ended ? 0 : (size_t)waiting;
}

void tcp_acknowledge(int socket)
{
    set_option(socket, IPPROTO_TCP, TCP_QUICKACK, 1);
}

void tcp_abandon(int socket)
{
    struct linger at_once = {.l_onoff = 1};
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

void tcp_close(int socket)
{
    char bin[4 * KIB];
    for (int i = 0; i < DISCARD_ROUNDS && recv(socket, bin, sizeof bin, 0) > 0; i++)
        continue;
    socket_close(socket);
}
