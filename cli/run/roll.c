#include "run/roll.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"

/* Bound without a name, a socket gets a free abstract one of five hexadecimal digits. */
covey_status roll_open(struct roll *roll)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    roll->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (roll->socket < 0 ||
        bind(roll->socket, (struct sockaddr *)&address, sizeof address.sun_family) < 0 ||
        getsockname(roll->socket, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0 ||
        fcntl(roll->socket, F_SETOWN, getpid()) < 0 ||
        fcntl(roll->socket, F_SETFL, O_ASYNC | O_NONBLOCK) < 0)
        return error_system("cannot make the socket at which ranks say that they have joined");
    memcpy(roll->name, address.sun_path + 1, sizeof roll->name - 1);
    return COVEY_OK;
}

covey_status roll_enter(struct roll *roll, int rank, bool replacement)
{
    uint64_t number;
    if (getrandom(&number, sizeof number, 0) != sizeof number)
        return error_system("cannot make a ticket for rank %d", rank);
    snprintf(roll->ranks[rank].ticket, TICKET_MAX, "%s:%016" PRIx64, roll->name, number);
    roll->ranks[rank].waiting = replacement;
    return COVEY_OK;
}

void roll_strike(struct roll *roll, int rank)
{
    memset(&roll->ranks[rank], 0, sizeof roll->ranks[rank]);
}

static int holder_of(const struct roll *roll, const char *ticket)
{
    for (int rank = 0; *ticket && rank < HOST_MAX_RANKS; rank++)
        if (strcmp(roll->ranks[rank].ticket, ticket) == 0)
            return rank;
    return -1;
}

int roll_next_joined(struct roll *roll)
{
    char ticket[TICKET_MAX];
    for (ssize_t length; (length = recv(roll->socket, ticket, sizeof ticket - 1, 0)) >= 0;) {
        ticket[length] = '\0';
        int rank = holder_of(roll, ticket);
        if (rank < 0)
            continue;
        roll->formed = true;
        if (roll->ranks[rank].waiting) {
            roll->ranks[rank].waiting = false;
            return rank;
        }
    }
    return -1;
}

int roll_waiting(const struct roll *roll)
{
    int count = 0;
    for (int rank = 0; rank < HOST_MAX_RANKS; rank++)
        count += roll->ranks[rank].waiting;
    return count;
}
