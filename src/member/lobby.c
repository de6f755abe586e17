#include "member/lobby.h"

#include <errno.h>

#include "base/clock.h"
#include "base/error.h"
#include "net/socket.h"

/* How long a guest may stay silent in a full lobby. A rank that was only slow calls again. */
#define GRACE (10 * MILLISECOND)
/* A child that is just being forked or spawned holds the previous listener for a moment. */
#define NAME_FREED_WITHIN (500 * MILLISECOND)

covey_status lobby_open(struct lobby *lobby, int rank, const char *name, int64_t deadline)
{
    lobby->rank = rank;
    int64_t start = clock_now();
    lobby->count = 0;
    lobby->room = LOBBY_GUESTS;
    while ((lobby->listener = socket_listen(name)) < 0) {
        if (errno != EADDRINUSE)
            return error_system("rank %d cannot listen at @%s", rank, name);
        int64_t now = clock_now();
        if (now >= deadline || now - start >= NAME_FREED_WITHIN)
            return error_set(COVEY_ERR_SYSTEM,
                             "rank %d cannot listen at @%s: the address is in use, by another job "
                             "or by a second rank 0 of this one",
                             rank, name);
        socket_poll(NULL, 0, now + MILLISECOND);
    }
    return COVEY_OK;
}

void guest_drop(struct guest *guest)
{
    socket_close(guest->socket);
    guest->socket = -1;
}

void guest_put_off(struct guest *guest)
{
    socket_send(guest->socket, "", 1, -1);
    guest_drop(guest);
}

void lobby_close(struct lobby *lobby)
{
    socket_close(lobby->listener);
    for (size_t i = 0; i < lobby->count; i++)
        if (lobby->guests[i].socket >= 0)
            guest_put_off(&lobby->guests[i]);
}

static void close_gaps(struct lobby *lobby)
{
    size_t kept = 0;
    for (size_t i = 0; i < lobby->count; i++)
        if (lobby->guests[i].socket >= 0)
            lobby->guests[kept++] = lobby->guests[i];
    lobby->count = kept;
}

static struct guest *oldest_unproven(struct lobby *lobby)
{
    for (size_t i = 0; i < lobby->count; i++)
        if (!lobby->guests[i].rank)
            return &lobby->guests[i];
    return NULL;
}

/* From when on a newcomer can be let in. */
static int64_t room_at(struct lobby *lobby)
{
    if (lobby->count < lobby->room)
        return 0;
    const struct guest *oldest = oldest_unproven(lobby);
    return oldest ? oldest->since + GRACE : FOREVER;
}

static covey_status challenge(struct lobby *lobby, int socket)
{
    struct guest *guest = &lobby->guests[lobby->count++];
    *guest = (struct guest){.socket = socket, .since = clock_now()};
    covey_status status = auth_random(guest->nonces.listener, AUTH_BYTES);
    /* A guest without a challenge would take any other packet for a stranger's. */
    if (status != COVEY_OK || !socket_send(socket, guest->nonces.listener, AUTH_BYTES, -1))
        guest_drop(guest);
    return status;
}

static covey_status let_in(struct lobby *lobby)
{
    if (lobby->count == lobby->room) {
        struct guest *oldest = oldest_unproven(lobby);
        if (oldest->ready)
            return COVEY_OK;
        guest_put_off(oldest);
        close_gaps(lobby);
    }
    int socket = socket_accept(lobby->listener);
    if (socket >= 0)
        return challenge(lobby, socket);
    if ((errno == EMFILE || errno == ENFILE) && lobby->count > 0)
        lobby->room = lobby->count;
    else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
        return error_system("rank %d cannot accept a connection", lobby->rank);
    return COVEY_OK;
}

covey_status lobby_wait(struct lobby *lobby, int64_t deadline)
{
    struct pollfd sockets[LOBBY_GUESTS + 1];
    close_gaps(lobby);
    size_t count = lobby->count;
    int64_t opens = room_at(lobby);
    bool open = opens <= clock_now();
    for (size_t i = 0; i < count; i++)
        sockets[i] = (struct pollfd){.fd = lobby->guests[i].socket, .events = POLLIN};
    sockets[count] = (struct pollfd){.fd = lobby->listener, .events = POLLIN};
    socket_poll(sockets, count + open, open || deadline < opens ? deadline : opens);
    for (size_t i = 0; i < count; i++)
        lobby->guests[i].ready = sockets[i].revents != 0;
    return sockets[count].revents ? let_in(lobby) : COVEY_OK;
}
