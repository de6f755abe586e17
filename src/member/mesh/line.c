/* Lines: connections that an executor's thread reads and writes itself. */
#include <errno.h>

#include "base/error.h"
#include "member/mesh/peer.h"

#define SPILL_READ_BYTES (256 * KIB)
#define SPILL_MAX (256 * MIB) /* far more than two kernels' buffers hold */

static _Thread_local volatile bool locking; /* for a signal handler to read */

static void take_lock(struct line *line)
{
    locking = true;
    pthread_mutex_lock(&line->lock);
}

static void drop_lock(struct line *line)
{
    pthread_mutex_unlock(&line->lock);
    locking = false;
}

bool line_is_entered(void)
{
    return locking;
}

struct line *mesh_line_if_open(const struct mesh *mesh, int rank, enum purpose purpose)
{
    struct peer *peer = peer_if_known(mesh, rank);
    return peer && atomic_load(&peer->lines[purpose].open) ? &peer->lines[purpose] : NULL;
}

struct line *mesh_line(struct mesh *mesh, int rank, enum purpose purpose)
{
    struct peer *peer = peer_if_known(mesh, rank);
    if (!peer || !atomic_load(&peer->lines[purpose].wanted)) {
        loop_enter();
        if ((peer = peer_get(mesh, rank))) {
            peer->lines[purpose].wanted = true;
            peer_connect(peer);
        }
        loop_leave();
    }
    return mesh_line_if_open(mesh, rank, purpose);
}

/* With the line's lock, like the next. */
static size_t count_moved(struct line *line, ssize_t moved)
{
    if (moved > 0)
        return (size_t)moved;
    if ((moved == 0 || !socket_may_retry(errno)) && !line->broken_at)
        line->broken_at = clock_now();
    return 0;
}

static void add(_Atomic uint64_t *counter, size_t bytes)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + bytes,
                          memory_order_release);
}

static size_t use_braid(struct line *line,
                        size_t (*verb)(struct braid *, const struct iovec *, size_t),
                        const struct iovec *parts, size_t count, _Atomic uint64_t *counter)
{
    locking = true;
    size_t bytes = verb(line->braid, parts, count);
    locking = false;
    add(counter, bytes);
    return bytes;
}

bool line_flush(struct line *line)
{
    if (!line->braid)
        return true;
    locking = true;
    bool is_flushed = braid_flush(line->braid);
    locking = false;
    return is_flushed;
}

size_t line_write(struct line *line, const struct iovec *parts, size_t count)
{
    if (line->braid)
        return use_braid(line, braid_write, parts, count, &line->sent);
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};
    size_t bytes = 0;
    take_lock(line);
    if (line->source.fd >= 0)
        bytes = count_moved(line, sendmsg(line->source.fd, &message, MSG_NOSIGNAL));
    add(&line->sent, bytes);
    drop_lock(line);
    return bytes;
}

size_t line_read(struct line *line, const struct iovec *parts, size_t count)
{
    if (line->braid)
        return use_braid(line, braid_read, parts, count, &line->received);
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};
    size_t bytes = 0;
    take_lock(line);
    for (size_t i = 0; i < count && buffer_length(&line->spill); i++)
        bytes += buffer_take(&line->spill, parts[i].iov_base, parts[i].iov_len);
    if (bytes == 0 && line->source.fd >= 0)
        bytes = count_moved(line, recvmsg(line->source.fd, &message, 0));
    add(&line->received, bytes);
    drop_lock(line);
    return bytes;
}

bool mesh_has_read_all(const struct mesh *mesh, int rank)
{
    const struct peer *peer = peer_if_known(mesh, rank);
    return peer && peer->lines[PURPOSE_COLLECTIVES].received >= peer->sent_here;
}

bool mesh_awaits_acknowledgement(const struct mesh *mesh, int rank)
{
    const struct line *line = mesh_line_if_open(mesh, rank, PURPOSE_COLLECTIVES);
    locking = true;
    bool awaits = line && line->braid && braid_owed(line->braid);
    locking = false;
    return awaits;
}

bool mesh_has_mail_under_way(const struct mesh *mesh, int rank)
{
    const struct peer *peer = peer_if_known(mesh, rank);
    return peer && peer->lines[PURPOSE_MESSAGES].received < peer->mailed_here;
}

/* ---- On the service thread ---- */

static covey_status report_no_room(const struct peer *peer, bool is_full)
{
    if (is_full)
        return error_set(COVEY_ERR_NO_MEMORY,
                         "rank %d has ended with %zu MiB still unread, which is the limit",
                         peer->rank, SPILL_MAX / MIB);
    return error_set(COVEY_ERR_NO_MEMORY, "out of memory for what rank %d sent", peer->rank);
}

static void spill(struct source *source)
{
    struct line *line = CONTAINER(source, struct line, source);
    struct peer *peer = line->peer;
    take_lock(line);
    bool is_full = buffer_length(&line->spill) >= SPILL_MAX;
    char *room = is_full ? NULL : buffer_room(&line->spill, SPILL_READ_BYTES);
    ssize_t got = room ? recv(source->fd, room, SPILL_READ_BYTES, 0) : 0;
    bool ended = got == 0 || (got < 0 && !socket_may_retry(errno));
    line->spill.end += got > 0 ? (size_t)got : 0;
    if (buffer_length(&line->spill) == 0)
        buffer_free(&line->spill);
    drop_lock(line);
    if (!room)
        mesh_fail(peer->mesh, report_no_room(peer, is_full));
    if (ended)
        line_close(line);
    peer_review_parting(peer);
    mesh_wake(peer->mesh);
}

void line_init(struct line *line, struct peer *peer)
{
    *line = (struct line){.peer = peer, .lock = PTHREAD_MUTEX_INITIALIZER, .source = {-1, spill}};
}

void line_open(struct line *line, int socket)
{
    struct mesh *mesh = line->peer->mesh;
    struct epoll_event edges = {.events = EPOLLIN | EPOLLOUT | EPOLLET};
    line->source.fd = socket;
    if (epoll_ctl(mesh->poller.fd, EPOLL_CTL_ADD, socket, &edges) != 0)
        mesh_fail(mesh, error_system("cannot watch a connection"));
    line->open = true;
    if (line->peer->exiting || line->peer->fate != FATE_HERE)
        line_drain(line);
}

uint64_t line_arrived(struct line *line)
{
    if (line->braid)
        return braid_arrived(line->braid);
    take_lock(line);
    uint64_t bytes = line->received + buffer_length(&line->spill);
    drop_lock(line);
    return bytes;
}

/* As of the peer's latest report. */
static uint64_t bytes_due(const struct line *line)
{
    const struct peer *peer = line->peer;
    return line == &peer->lines[PURPOSE_COLLECTIVES] ? peer->sent_here : peer->mailed_here;
}

/* A braid has no end to wait for. What a dead rank had not sent, nobody will. */
bool line_is_awaited(struct line *line)
{
    if (!line->braid)
        return line->source.fd >= 0;
    return line->peer->fate == FATE_LEFT && line_arrived(line) < bytes_due(line);
}

size_t line_owed(const struct line *line)
{
    if (line->braid)
        return braid_owed(line->braid);
    return line->source.fd >= 0 ? tcp_undelivered(line->source.fd) : 0;
}

void line_drain(struct line *line)
{
    if (line->braid && line_is_awaited(line))
        braid_expect(line->braid, bytes_due(line));
    if (line->source.fd < 0)
        return;
    tcp_acknowledge(line->source.fd);
    if (!loop_watch(&line->source, EPOLLIN))
        mesh_fail(line->peer->mesh, error_system("cannot watch a connection"));
}

void line_close(struct line *line)
{
    int socket = line->source.fd;
    if (line->braid)
        braid_end(line->braid);
    if (socket < 0)
        return;
    loop_forget(&line->source);
    take_lock(line);
    line->source.fd = -1;
    drop_lock(line);
    tcp_close(socket);
}
