/* What covey_window_alltoallv means, for the host and the kernels alike. Plain C.
 *
 * After a barrier, each rank puts its rows and a note into every peer's part. After a second, it
 * reads the notes. A note is the count, with a digest of the arguments above it, so ranks that
 * differ in those find out. */
#ifndef DEVICE_DISPATCH_H
#define DEVICE_DISPATCH_H

#include <stdint.h>

enum { NOTE_COUNT_BITS = 40 };

struct dispatch {
    const char *send;
    const uint64_t *send_counts;
    uint64_t rows_offset, notes_offset; /* of `recv` and `recv_counts`, in every part */
    uint64_t capacity, row_bytes;
    uint64_t seal; /* the digest, in its place; never 0 */
};

#endif
