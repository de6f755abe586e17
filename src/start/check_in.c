#include "start/check_in.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"

/* The kernel queues as few as 10 datagrams, so the ranks of a large job wait their turn. */
static const struct timeval patience = {.tv_sec = 5};

static bool send_ticket(int fd, const char *ticket)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = min_size(strcspn(ticket, ":"), sizeof address.sun_path - 1);
    memcpy(address.sun_path + 1, ticket, length);
    socklen_t bytes = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    while (sendto(fd, ticket, strlen(ticket), MSG_NOSIGNAL, (struct sockaddr *)&address, bytes) < 0)
        if (errno != EINTR)
            return false;
    return true;
}

void check_in(const char *ticket)
{
    if (!*ticket)
        return;
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || !send_ticket(fd, ticket))
        log_warn("cannot tell the launcher at COVEY_TICKET that this rank has joined: %s",
                 strerror(errno));
    if (fd >= 0)
        close(fd);
}
