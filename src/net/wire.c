#include "net/wire.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "net/tcp.h"

#define READ_BYTES (16 * KIB)

struct frame_header {
    uint32_t type, bytes;
};

enum wire_cut wire_cut(struct buffer *in, struct wire_frame *out)
{
    struct frame_header header;
    if (buffer_length(in) < sizeof header)
        return WIRE_PART;
    memcpy(&header, buffer_front(in), sizeof header);
    if (header.bytes > WIRE_FRAME_MAX)
        return WIRE_TOO_LONG;
    if (buffer_length(in) - sizeof header < header.bytes)
        return WIRE_PART;
    *out = (struct wire_frame){header.type, header.bytes, buffer_front(in) + sizeof header};
    buffer_drop(in, sizeof header + header.bytes);
    return WIRE_WHOLE;
}

/* After a failed write, what the peer sent before is still to be read, and then comes the end. */
static void flush(struct wire *wire)
{
    struct buffer *out = &wire->out;
    ssize_t sent = send(wire->source.fd, buffer_front(out), buffer_length(out), MSG_NOSIGNAL);
    if (sent >= 0)
        buffer_drop(out, (size_t)sent);
    bool failed = sent < 0 && !socket_may_retry(errno);
    wire->broken |= failed && errno != EPIPE; /* that one comes only after the peer's close */
    if (wire_is_flushed(wire) || failed)
        buffer_free(out);
}

void wire_break(struct wire *wire)
{
    wire->broken = true;
    shutdown(wire->source.fd, SHUT_RDWR);
}

void wire_send(struct wire *wire, uint32_t type, const void *data, size_t bytes)
{
    assert(bytes <= WIRE_FRAME_MAX);
    struct frame_header header = {type, (uint32_t)bytes};
    bool was_flushed = wire_is_flushed(wire);
    if (wire->starved) /* no frame may follow one that was lost */
        return;
    bool overflows = buffer_length(&wire->out) > WIRE_BACKLOG_MAX;
    if (overflows || !buffer_room(&wire->out, sizeof header + bytes)) {
        wire->starved = !overflows;
        wire_break(wire);
        return;
    }
    buffer_append(&wire->out, &header, sizeof header);
    buffer_append(&wire->out, data, bytes);
    if (!was_flushed)
        return;
    flush(wire);
    if (!wire_is_flushed(wire))
        loop_watch(&wire->source, EPOLLIN | EPOLLOUT);
}

/* False at the connection's end. */
static bool read_frames(struct wire *wire)
{
    char *room = buffer_room(&wire->in, READ_BYTES);
    ssize_t got = room ? recv(wire->source.fd, room, READ_BYTES, 0) : 0;
    bool again = got < 0 && socket_may_retry(errno);
    wire->starved |= !room;
    wire->broken |= !room || (got < 0 && !again);
    if (got <= 0)
        return again;
    wire->in.end += (size_t)got;
    struct wire_frame frame;
    enum wire_cut cut = WIRE_PART;
    while (wire->source.fd >= 0 && (cut = wire_cut(&wire->in, &frame)) == WIRE_WHOLE)
        wire->hear(wire, &frame);
    wire->broken |= cut == WIRE_TOO_LONG;
    return cut != WIRE_TOO_LONG;
}

static void destroy(struct wire *wire)
{
    buffer_free(&wire->in);
    buffer_free(&wire->out);
    free(wire);
}

static void serve(struct source *source)
{
    struct wire *wire = CONTAINER(source, struct wire, source);
    if (!wire_is_flushed(wire)) {
        flush(wire);
        if (wire_is_flushed(wire))
            loop_watch(source, EPOLLIN);
    }
    wire->busy = true;
    if (!read_frames(wire))
        wire->hear(wire, NULL);
    wire->busy = false;
    if (source->fd < 0)
        destroy(wire);
    else if (buffer_length(&wire->in) == 0)
        buffer_free(&wire->in); /* most wires are idle for hours */
}

struct wire *wire_open(int socket, void (*hear)(struct wire *, const struct wire_frame *),
                       void *owner)
{
    struct wire *wire = malloc(sizeof *wire);
    if (wire) {
        *wire = (struct wire){.source = {socket, serve}, .owner = owner, .hear = hear};
        if (loop_watch(&wire->source, EPOLLIN))
            return wire;
    }
    error_system("cannot watch a connection");
    free(wire);
    socket_close(socket);
    return NULL;
}

void wire_close(struct wire *wire)
{
    if (!wire)
        return;
    loop_forget(&wire->source);
    tcp_close(wire->source.fd);
    wire->source.fd = -1;
    if (!wire->busy)
        destroy(wire);
}
