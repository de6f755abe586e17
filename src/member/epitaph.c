#include "member/epitaph.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/log.h"
#include "member/mesh/mesh.h"
#include "net/forks.h"
#include "net/socket.h"

static void keep(struct member *child, int socket)
{
    forks_hold();
    int copy = forks_track(fcntl(socket, F_DUPFD_CLOEXEC, 0));
    forks_release();
    if (copy >= 0) {
        child->epitaphs.sockets[child->epitaphs.count++] = copy;
        return;
    }
    error_system("cannot keep a port open against ranks that were left behind");
    log_rank(LOG_WARN, &child->trace, "%s", covey_last_error());
}

void epitaphs_inherit(struct member *child, const struct member *parent, bool of_parent)
{
    const struct epitaphs *older = &parent->epitaphs;
    for (int i = of_parent && older->count == EPITAPHS_MAX; i < older->count; i++)
        keep(child, older->sockets[i]);
    if (!of_parent || !parent->mesh)
        return;
    loop_enter();
    int socket = mesh_roster(parent->mesh)->listener.socket;
    if (socket >= 0)
        keep(child, socket);
    loop_leave();
}

void epitaphs_close(struct epitaphs *epitaphs)
{
    while (epitaphs->count > 0)
        socket_close(epitaphs->sockets[--epitaphs->count]);
}
