#include "rail/tcp/socket_strand.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include "net/tcp.h"
#include "rail/ordered.h"

/* Acknowledgements queue behind what the kernel has yet to send, so it gets little at a time. */
#define UNSENT_BYTES (256 * 1024)
#define EVENTS_AT_ONCE 64

struct socket_strand {
    struct strand strand;
    struct switchboard *board;
    int socket;
    struct call {
        struct dial dial;
        struct socket_strand *owner;
    } * call;
    bool readable, writable, ending; /* as far as the edges have told */
    size_t start, end;
    char ahead[2 * KIB]; /* so that a header and a short frame take one system call */
};

static struct socket_strand *socket_strand_of(struct strand *strand)
{
    return CONTAINER(strand, struct socket_strand, strand);
}

void switchboard_poll(struct switchboard *board)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    for (int count = EVENTS_AT_ONCE; board->sockets && count == EVENTS_AT_ONCE;) {
        count = epoll_wait(board->poller, events, EVENTS_AT_ONCE, 0);
        for (int i = 0; i < count; i++) {
            struct socket_strand *s = events[i].data.ptr;
            if (!s)
                continue;
            s->ending |= events[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR);
            s->readable |= s->ending || events[i].events & EPOLLIN;
            s->writable |= events[i].events & EPOLLOUT;
            strand_stir(&s->strand);
        }
    }
}

static size_t count_moved(struct socket_strand *s, ssize_t moved)
{
    if (moved == 0)
        strand_break(&s->strand, "the other end has closed the connection");
    else if (moved < 0 && errno != EAGAIN)
        strand_break(&s->strand, "the connection broke (%s)", strerror(errno));
    return moved > 0 ? (size_t)moved : 0;
}

static size_t write_some(struct strand *strand, const void *data, size_t bytes)
{
    struct socket_strand *s = socket_strand_of(strand);
    if (!s->writable)
        return 0;
    size_t sent = count_moved(
        s, send(s->socket, data, bytes, MSG_NOSIGNAL | (strand->has_more ? MSG_MORE : 0)));
    s->writable = sent == bytes;
    return sent;
}

/* Gives the bytes that went into `data`. */
static size_t receive(struct socket_strand *s, void *data, size_t bytes)
{
    struct iovec parts[] = {{data, bytes}, {s->ahead, sizeof s->ahead}};
    size_t got = count_moved(s, readv(s->socket, parts, LENGTH(parts)));
    s->readable = got == bytes + sizeof s->ahead || (got && s->ending);
    s->start = 0;
    s->end = got - min_size(got, bytes);
    return min_size(got, bytes);
}

static size_t read_some(struct strand *strand, void *data, size_t bytes)
{
    struct socket_strand *s = socket_strand_of(strand);
    if (s->start == s->end && s->readable) {
        size_t got = receive(s, data, data ? bytes : 0);
        if (data)
            return got;
    }
    bytes = min_size(bytes, s->end - s->start);
    if (data)
        copy_in_order(data, s->ahead + s->start, bytes);
    s->start += bytes;
    return bytes;
}

static void end_call(struct socket_strand *s)
{
    if (s->call)
        dial_cancel(&s->call->dial);
    free(s->call);
    s->call = NULL;
}

/* What is still unsent is reset, since the kernel would go on trying for minutes. */
static void close_strand(struct strand *strand)
{
    struct socket_strand *s = socket_strand_of(strand);
    end_call(s);
    if (s->socket >= 0) {
        epoll_ctl(s->board->poller, EPOLL_CTL_DEL, s->socket, NULL);
        tcp_abandon(s->socket);
        socket_close(s->socket);
        s->board->sockets--;
    }
    free(s);
}

static struct socket_strand *make(struct switchboard *board)
{
    static const struct strand_kind kind = {write_some, read_some, close_strand};
    struct socket_strand *s = malloc(sizeof *s);
    if (s)
        *s = (struct socket_strand){.strand.kind = &kind, .board = board, .socket = -1};
    return s;
}

static void plug_in(struct socket_strand *s, int socket)
{
    struct epoll_event edges = {EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {.ptr = s}};
    s->socket = socket;
    s->board->sockets++;
    setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){UNSENT_BYTES}, sizeof(int));
    if (epoll_ctl(s->board->poller, EPOLL_CTL_ADD, socket, &edges) != 0)
        strand_break(&s->strand, "its connection cannot be watched (%s)", strerror(errno));
}

static void conclude(struct dial *dial, int socket)
{
    struct socket_strand *s = CONTAINER(dial, struct call, dial)->owner;
    pthread_mutex_lock(s->board->lock);
    if (socket >= 0) {
        plug_in(s, socket);
    } else {
        char tried[sizeof s->strand.fault];
        struct text text = TEXT(tried);
        dial_describe(&text, dial);
        strand_break(&s->strand, "%s", tried);
    }
    end_call(s);
    pthread_mutex_unlock(s->board->lock);
}

struct strand *socket_strand_call(struct switchboard *board, const struct dial *dial,
                                  const struct interfaces *own)
{
    struct socket_strand *s = make(board);
    if (!s || !(s->call = malloc(sizeof *s->call))) {
        free(s);
        return NULL;
    }
    *s->call = (struct call){*dial, s};
    s->call->dial.done = conclude;
    dial_start(&s->call->dial, own);
    return &s->strand;
}

struct strand *socket_strand_take(struct switchboard *board, int socket)
{
    struct socket_strand *s = make(board);
    if (!s) {
        socket_close(socket);
        return NULL;
    }
    plug_in(s, socket);
    return &s->strand;
}
