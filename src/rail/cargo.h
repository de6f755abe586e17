/* Cargo goes from a *depot*, which is a stretch of a user's memory on the host or a GPU, into one
 * of the peer's. It is striped and outlives a rail as a braid's stream does, but has no order
 * against that, and is not copied on its way:
 *
 *   TCP        The socket takes it from the one depot, and gives it to the other.
 *   libfabric  The sender lends each stripe, and the receiver reads it by RDMA.
 *
 * Memory that a NIC cannot reach is copied instead, and a GPU's is then staged on the host. Cargo
 * lands whatever the receiver's own threads are doing, and never after it has been counted.
 *
 * Everything here is thread-safe, and needs no lock. */
#ifndef RAIL_CARGO_H
#define RAIL_CARGO_H

#include "rail/rails.h"

struct depot;

enum depot_use { DEPOT_SENDS = 1, DEPOT_RECEIVES = 2 };

/* What this rank's NICs do reach, of what its spec asked for. */
enum reach rails_reach(struct rails *rails);

/* Registers the memory with every NIC. If that fails, it warns and copies. `uses` are depot_use
 * bits. A dmabuf's descriptor stays the caller's. */
covey_status depot_open(struct rails *rails, const struct stretch *memory, unsigned uses,
                        struct depot **out);
/* After this nothing touches the memory. Cargo under way gets a moment to arrive; a braid that is
 * then still sending from it ends. It comes before rails_close, and without the loop's lock. */
void depot_close(struct depot *depot);

const struct stretch *depot_memory(const struct depot *depot);
/* What senders call it. It is never 0, and no later depot has the same. */
uint64_t depot_name(const struct depot *depot);

/* To and from the host's memory, at once. */
covey_status depot_read(struct depot *depot, size_t offset, void *to, size_t bytes);
covey_status depot_write(struct depot *depot, size_t offset, const void *from, size_t bytes);

/* Adds to a word of 64 bits, atomically towards other such calls. Where a NIC reaches a GPU's, that
 * takes no call to its driver. */
covey_status depot_add(struct depot *depot, size_t offset, uint64_t addend);

struct cargo {
    struct depot *from;
    size_t offset, bytes;
    uint64_t to, to_offset; /* by the name of the peer's depot */
};

/* Takes what there is room for off the front of `cargo`. True once none is left. */
bool braid_load(struct braid *braid, struct cargo *cargo);

/* In bytes of all cargo, in the order in which it was loaded. */
struct cargo_tally {
    uint64_t delivered; /* of this end's, whose memory may change again */
    uint64_t landed;    /* of the peer's */
    const char *mishap; /* NULL, or why some of it will never be where it should */
};

struct cargo_tally braid_tally(struct braid *braid);

/* What a NIC has put on a GPU may still be on the bus. This is true once all that had landed by
 * the time of `rails_landings` is visible there, which takes a read by each NIC that carried any.
 */
uint64_t rails_landings(struct rails *rails);
bool rails_settle(struct rails *rails, uint64_t landings);

/* Data of this length is better written into the stream, with a header of up to 64 bytes. */
size_t rails_light_bytes(const struct rails *rails);
#define LIGHT_BYTES_MOST (32 * KIB)

#endif
