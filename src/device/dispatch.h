/* What covey_window_alltoallv means, for the host and the kernels alike. Plain C.
 *
 * After a barrier, each rank puts its rows and a note into every peer's part. After a second, it
 * reads the notes. A note is the count, with the seal above it: a digest of the arguments.
 *
 * Each signal of the first barrier brings the seal too, and a rank that finds another, or none,
 * fails before its next round. The rounds lead from every rank to every other, so nobody writes a
 * row unless all have come with the same arguments. Only the taker clears a seal, since the second
 * barrier's signal may come before it has looked. */
#ifndef DEVICE_DISPATCH_H
#define DEVICE_DISPATCH_H

#include <stdint.h>

enum { NOTE_COUNT_BITS = 40 };

struct dispatch {
    const char *send;
    const uint64_t *send_counts;
    uint64_t rows_offset, notes_offset; /* of `recv` and `recv_counts`, in every part */
    uint64_t capacity, row_bytes;
    uint64_t seal; /* never 0, and fits above a count */
};

#endif
