/* The message channels to all ranks, whichever link they run over. A packet is a header, with or
 * without a parcel of data. One thread at a time uses a post. */
#ifndef LINK_POST_H
#define LINK_POST_H

#include "link/link.h"
#include "link/remote.h"
#include "reduce/reduce.h"

#define PARCEL_NONE PARCEL_CLASSES
#define PARCEL_TINY (PARCEL_CLASSES + 1) /* within a host, in the notice's own cache line */
#define POST_TINY_BYTES 32
/* Between hosts, where an offer's round trip takes as long as this many. A packet with more is
 * *long*: it has no parcel, and goes straight into its reader's memory. */
#define POST_PARCEL_BYTES (64 * KIB)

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
    char tiny[POST_TINY_BYTES];
};

covey_status post_open(struct post *post, struct link *link, struct member *member, copy_fn *copy);
void post_close(struct post *post);

static inline bool post_is_near(const struct post *post, int rank)
{
    return trace_is_mate(post->link->trace, rank);
}

/* Whether a packet without a parcel could be sent now. */
bool post_has_room(struct post *post, int rank);
/* False if there is no room, or no parcel of that class is free. A long packet may have gone in
 * part then, and is the next to be sent again. */
bool post_send(struct post *post, int rank, const struct signature *header,
               enum parcel_class parcel_class, const void *data, size_t bytes);
/* Passes on what it can of earlier packets. True once they need this rank no more. */
bool post_flush(struct post *post, int rank);

/* The header of the rank's next packet, or NULL. Only if one is `expected` does it connect. */
const struct signature *post_peek(struct post *post, int rank, bool expected);
/* Takes that packet, whose header tells the class of its parcel. */
struct parcel post_take(struct post *post, int rank, enum parcel_class parcel_class);

/* What is left of that packet if it is long, or else 0; and the way to read it, as remote_read. */
size_t post_long_bytes(const struct post *post, int rank);
bool post_read(struct post *post, int rank, void *to, size_t bytes);

/* Within a host, shows the rank that its next packet would find a receive for that tag, which
 * spares it an offer. That holds until it sends any packet. POST_NO_TAG takes it back. */
#define POST_NO_TAG (-1)
void post_invite(struct post *post, int rank, int tag);
bool post_is_invited(const struct post *post, int rank, int tag);

/* Tells the rank that one more of its tiny parcels waits here for a receive, or one less. */
void post_count_kept(struct post *post, int rank, int change);

/* Whether the parcel has that length. If not, the communicator fails. */
bool post_fits(struct post *post, const struct parcel *parcel, size_t bytes);
/* How much of it is there, or SIZE_MAX for all. A roomy one fills while its reader has it. */
size_t post_filled(const struct parcel *parcel);
void post_copy(const struct post *post, const struct parcel *parcel, size_t offset, void *output,
               size_t bytes, unsigned hints);
void post_return(struct post *post, const struct parcel *parcel);
/* Copies the `bytes` of a parcel that is not roomy to `output`, unless that is NULL, and returns
 * it. False if it has another length. */
bool post_unpack(struct post *post, const struct parcel *parcel, void *output, size_t bytes);
/* Copies the roomy parcel of the rank's next packet as it fills, and then takes and returns it. If
 * that needs more than `spins` polls it gives false, and leaves the packet. */
bool post_follow(struct post *post, int rank, char *output, size_t bytes, unsigned spins);

/* Fails the communicator because the rank has sent what no rank would. */
void post_refuse(struct post *post, int rank);

#endif
