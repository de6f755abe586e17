#include "net/greet.h"

#include <errno.h>
#include <sys/socket.h>

#include "net/socket.h"

bool greet_say(int socket, struct handshake *handshake, enum auth_role role, const void *words)
{
    struct greeting greeting;
    return handshake_say(handshake, role, words, &greeting) == COVEY_OK &&
           send(socket, &greeting, sizeof greeting, MSG_NOSIGNAL) == sizeof greeting;
}

bool greet_hear(int socket, struct handshake *handshake, enum auth_role role, enum hearing *out)
{
    ssize_t got = recv(socket, (char *)&handshake->heard + handshake->n_heard,
                       sizeof handshake->heard - handshake->n_heard, 0);
    *out = got > 0 ? handshake_hear(handshake, role, (size_t)got) : HEARD_PART;
    return got > 0 || (got < 0 && socket_may_retry(errno));
}
