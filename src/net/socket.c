#include "net/socket.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "net/forks.h"

/* Whoever finds the queue full holds no descriptor while it waits, so a thousand threads of one
 * process can call at once. */
#define BACKLOG 256

/* Room for one descriptor. */
struct control {
    alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(int))];
};

static bool attach(int fd, const char *name, bool listening)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strnlen(name, sizeof address.sun_path - 1);
    memcpy(address.sun_path + 1, name, length);
    socklen_t bytes = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    if (listening)
        return bind(fd, (struct sockaddr *)&address, bytes) == 0 && listen(fd, BACKLOG) == 0;
    return connect(fd, (struct sockaddr *)&address, bytes) == 0;
}

static int open_at(const char *name, int type, bool listening)
{
    forks_hold();
    int fd = forks_track(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd >= 0 && !attach(fd, name, listening)) {
        forks_close(fd);
        fd = -1;
    }
    forks_release();
    return fd;
}

int socket_listen(const char *name)
{
    return open_at(name, SOCK_SEQPACKET, true);
}

int socket_connect(const char *name)
{
    return open_at(name, SOCK_SEQPACKET, false);
}

int socket_listen_for_streams(const char *name)
{
    return open_at(name, SOCK_STREAM, true);
}

int socket_connect_stream(const char *name)
{
    return open_at(name, SOCK_STREAM, false);
}

bool socket_is_own_users(int socket)
{
    struct ucred peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

int socket_accept(int listener)
{
    forks_hold();
    int fd = forks_track(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    forks_release();
    return fd;
}

void socket_close(int socket)
{
    forks_hold();
    forks_close(socket);
    forks_release();
}

bool socket_may_retry(int code)
{
    return code == EAGAIN || code == EINTR || code == ENOBUFS || code == ENOMEM;
}

bool socket_poll(struct pollfd *sockets, size_t count, int64_t deadline)
{
    for (;;) {
        int64_t left = deadline - clock_now();
        struct timespec timeout = clock_timespec(left > 0 ? left : 0);
        if (ppoll(sockets, count, &timeout, NULL) > 0)
            return true;
        if (clock_now() >= deadline)
            return false;
    }
}

bool socket_wait(int socket, int64_t deadline)
{
    return socket_poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, deadline);
}

bool socket_send(int socket, const void *packet, size_t bytes, int descriptor)
{
    struct control control = {0};
    struct iovec data = {(void *)packet, bytes};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    if (descriptor >= 0) {
        message.msg_control = control.bytes;
        message.msg_controllen = sizeof control.bytes;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        header->cmsg_len = CMSG_LEN(sizeof descriptor);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL) == (ssize_t)bytes;
}

/* A peer that hangs up on unread packets is reported once, and ahead of its own last packets. */
static ssize_t receive(int socket, void *packet, size_t bytes, int flags)
{
    ssize_t length = recv(socket, packet, bytes, flags | MSG_TRUNC);
    if (length < 0 && errno == ECONNRESET)
        length = recv(socket, packet, bytes, flags | MSG_TRUNC);
    return length < 0 && errno == ECONNRESET ? 0 : length;
}

ssize_t socket_receive(int socket, void *packet, size_t bytes)
{
    return receive(socket, packet, bytes, 0);
}

ssize_t socket_peek(int socket, void *packet, size_t bytes)
{
    return receive(socket, packet, bytes, MSG_PEEK);
}

int socket_receive_descriptor(int socket)
{
    char first;
    int descriptor;
    struct control control = {0};
    struct iovec data = {&first, 1};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = control.bytes,
                             .msg_controllen = CMSG_LEN(sizeof descriptor)};
    if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) < 0)
        return -1;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (!header || header->cmsg_type != SCM_RIGHTS || header->cmsg_len < CMSG_LEN(sizeof(int))) {
        /* This is all that the kernel says when the table of descriptors is full. */
        errno = message.msg_flags & MSG_CTRUNC ? EMFILE : EBADMSG;
        return -1;
    }
    memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    return forks_track(descriptor);
}
