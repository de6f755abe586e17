/* A connection on the service thread that carries frames: a type, a length and that many bytes.
 * Sending never blocks or fails; whatever goes wrong shows as the connection's end. */
#ifndef NET_WIRE_H
#define NET_WIRE_H

#include "base/buffer.h"
#include "net/loop.h"

#define WIRE_FRAME_MAX (64 * KIB)
#define WIRE_BACKLOG_MAX (256 * MIB) /* of frames that the peer has yet to take */

struct wire_frame {
    uint32_t type, bytes;
    const void *data; /* not aligned */
};

enum wire_cut { WIRE_WHOLE, WIRE_PART, WIRE_TOO_LONG };

/* Takes the first frame out of `in`. Its data is good until `in` is added to. */
enum wire_cut wire_cut(struct buffer *in, struct wire_frame *out);

struct wire {
    struct source source;
    struct buffer in, out;
    bool busy;    /* in a handler, so that closing must not free it yet */
    bool broken;  /* it ends otherwise than by the peer's close, so frames may have been lost */
    bool starved; /* it is broken, because this process had no memory for a frame */
    void *owner;
    /* Gets each frame, and at the connection's end NULL, upon which it must close the wire. */
    void (*hear)(struct wire *wire, const struct wire_frame *frame);
};

/* Takes over the socket. NULL and the last error if that fails, which closes it. */
struct wire *wire_open(int socket, void (*hear)(struct wire *, const struct wire_frame *),
                       void *owner);
/* Frees it. What the kernel has not taken yet is lost. NULL is accepted. */
void wire_close(struct wire *wire);

void wire_send(struct wire *wire, uint32_t type, const void *data, size_t bytes);

/* Brings on the connection's end, at both sides. */
void wire_break(struct wire *wire);

static inline bool wire_is_flushed(const struct wire *wire)
{
    return buffer_length(&wire->out) == 0;
}

#endif
