/* What the window tests ask of their one kernel, which stands for a user's. Plain C. */
#ifndef CUDA_WINDOW_KERNELS_H
#define CUDA_WINDOW_KERNELS_H

#include "covey_device.cuh"

enum role {
    ROLE_ROUNDS,    /* each block sends `count` puts to the next rank, and checks the previous's */
    ROLE_TRANSFERS, /* in every scope and at many alignments */
    ROLE_COUNT,     /* adds `count` to the next rank's first word, and makes a barrier */
    ROLE_TAKE,      /* `count` of signal 0 */
    ROLE_MISUSE,
};

enum { LANE_SLOTS = 1024, SLOT_WORDS = 64, LANE_BYTES = LANE_SLOTS * SLOT_WORDS * 8 };
enum { TRANSFER_BYTES = 1 << 17, PLAY_THREADS = 80 /* so the last warp is short */ };

/* In pinned memory, one for each block. */
struct review {
    int status;     /* of the first call that failed */
    uint64_t right; /* checks that passed, or in ROLE_ROUNDS, rounds */
    uint64_t wrong;
};

struct part {
    const covey_device_window *window;
    enum role role;
    uint64_t count;
    int64_t timeout_ms;
    char *scratch; /* TRANSFER_BYTES */
    struct review *reviews;
};

#endif
