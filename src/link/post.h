/* The message channels to all ranks, whichever link they run over. A packet is a header, with or
 * without a parcel of data. One thread at a time uses a post. */
#ifndef LINK_POST_H
#define LINK_POST_H

#include "link/link.h"
#include "link/remote.h"
#include "reduce/reduce.h"

#define PARCEL_NONE PARCEL_CLASSES

struct post {
    struct link *link;
    struct remote remote;
    copy_fn *copy;
};

/* A packet's data, from when it is taken until it is returned. */
struct parcel {
    enum parcel_class parcel_class;
    struct link_slot slot;
    struct remote_channel *channel; /* that it came by, and its length; NULL within a host */
    size_t bytes;
};

covey_status post_open(struct post *post, struct link *link, struct member *member, copy_fn *copy);
void post_close(struct post *post);

/* Whether a packet without a parcel could be sent now. */
bool post_has_room(struct post *post, int rank);
/* False if there is no room, or no parcel of that class is free. */
bool post_send(struct post *post, int rank, const struct signature *header,
               enum parcel_class parcel_class, const void *data, size_t bytes);
/* Passes on what it can of earlier packets. True once they need this rank no more. */
bool post_flush(struct post *post, int rank);

/* The header of the rank's next packet, or NULL. Only if one is `expected` does it connect. */
const struct signature *post_peek(struct post *post, int rank, bool expected);
/* Takes that packet, whose header tells the class of its parcel. */
struct parcel post_take(struct post *post, int rank, enum parcel_class parcel_class);

/* Copies the parcel's `bytes` to `output` unless that is NULL, and gives it back. False if it has
 * another length. */
bool post_unpack(struct post *post, const struct parcel *parcel, void *output, size_t bytes);

/* Fails the communicator because the rank has sent what no rank would. */
void post_refuse(struct post *post, int rank);

#endif
