/* The link to ranks of other hosts, over TCP or libfabric. It keeps link.h's promises: order,
 * bounded credit, and no blocking. A channel is one of the mesh's lines, connected on first use.
 *
 * A message is a header and its data. The line's own buffers are the credit.
 * What they do not take at once waits in the channel's backlog, and whoever has sent must flush
 * until that is empty. Data goes from the sender's memory into the socket and from there into the
 * reader's, with a slot of the link's only where one is asked for.
 *
 * One thread at a time uses a `remote`; collectives and messages have one each. A lack of memory
 * fails the communicator. */
#ifndef LINK_REMOTE_H
#define LINK_REMOTE_H

#include "link/tcp/slab.h"
#include "member/mesh/mesh.h"

struct remote_header {
    struct signature signature;
    uint32_t bytes;
    uint32_t returned; /* parcels that the sender has given back since its last message */
};

struct remote_channel {
    struct remote *remote;
    int peer;
    struct line *line; /* NULL until it is connected */

    struct list backlog;    /* slabs, oldest first */
    struct list backlogged; /* in the remote's list while there are any, or its line has some */
    unsigned unsent;        /* messages that are reserved or in the backlog */
    unsigned lent;          /* parcels that the peer may still hold */
    size_t written;         /* of a message that remote_write has begun, with its header */

    struct remote_header header; /* of the message that is coming in */
    size_t arrived;              /* bytes of it, with the header */
    char *landing;               /* its slot, if it has one */
    unsigned kept, returned; /* the peer's parcels: held here, and given back but not yet told */

    size_t passed;                 /* of a long message: the bytes that its reader has */
    size_t ahead_start, ahead_end; /* what remote_peek has read of later bytes */
    char ahead[];
};

struct remote {
    struct mesh *mesh;
    struct trace *trace;
    enum purpose purpose;
    struct remote_channel **channels; /* by rank; NULL until needed */
    struct list backlogged;
    struct slabs slabs;
    uint64_t moves; /* changes whenever any byte moves */
};

/* `mesh` may be NULL, and then no channel may be asked for. */
covey_status remote_open(struct remote *remote, struct mesh *mesh, struct trace *trace,
                         enum purpose purpose);
/* Frees all slots, given back or not. One that is zeroes is accepted. */
void remote_close(struct remote *remote);

/* NULL if memory is short. */
struct remote_channel *remote_channel(struct remote *remote, int peer);

/* ---- Sending ---- */

/* Whether the channel is connected, and has fewer than `most` messages unsent. */
bool remote_has_room(struct remote_channel *channel, unsigned most);

/* A slot for the channel's next message, or NULL if there is no credit. Slots are published in the
 * order of their reserving. */
char *remote_reserve(struct remote_channel *channel, size_t bytes);
void remote_publish(struct remote_channel *channel, char *slot, const struct signature *signature,
                    size_t bytes);

/* The two in one, for data that lies elsewhere. It is not needed once this returns true. */
bool remote_send(struct remote_channel *channel, const struct signature *signature,
                 const void *data, size_t bytes);

/* The same for a long one, of which nothing is copied to the backlog. Until it gives true the
 * arguments stay the same, and the channel may have no room for another. */
bool remote_write(struct remote_channel *channel, const struct signature *signature,
                  const void *data, size_t bytes);

/* Writes what it can. Gives a rank to which there is still more to write, or -1. */
int remote_flush(struct remote *remote);
int remote_first_backlogged(const struct remote *remote);

/* ---- Receiving ---- */

enum arrival {
    ARRIVAL_PENDING,
    ARRIVAL_WHOLE,
    ARRIVAL_OTHER, /* the channel's `header` is not the expected one */
};

/* Goes on reading a message that is to have this signature and length, into `data`. The arguments
 * stay the same until it is whole. Another message may leave any bytes there, but none beyond. */
enum arrival remote_receive(struct remote_channel *channel, const struct signature *signature,
                            void *data, size_t bytes);
/* The same into a slot, which is to be released. */
enum arrival remote_wait(struct remote_channel *channel, const struct signature *signature,
                         size_t bytes, char **slot);

/* Goes on reading whatever message is next, on a channel that is only read this way. True once it
 * is whole, or for a long one, of more than `most` bytes, once its header is there. A whole one
 * stays until remote_take, which gives its slot, or NULL if it has no data. */
bool remote_peek(struct remote_channel *channel, size_t most);
char *remote_take(struct remote_channel *channel);
/* Goes on reading the next `bytes` of a long one. The arguments stay the same until it gives true.
 */
bool remote_read(struct remote_channel *channel, char *to, size_t bytes);

void remote_release(struct remote *remote, char *slot);

#endif
