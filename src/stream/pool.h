/* Device memory for slots, of which each rank owns a pool and maps all the others'.
 *
 * Where ranks take turns on a GPU every slice costs a context switch per rank, so long calls need
 * large pools. An idle communicator should hold little, so those are made on first need. */
#ifndef STREAM_POOL_H
#define STREAM_POOL_H

#include "device/device.h"

struct seat;

/* How others find a rank's pool. */
struct pool_offer {
    struct device_handle handle;
    void *address;               /* for ranks of its process, */
    const struct device *device; /* which reach it through this */
};

struct pool {
    size_t bytes;
    char *bases[SCRIPT_RANKS];
    uint32_t owned, imported; /* a bit for each rank */
};

/* Starts as zeroes, but for the sizes. */
struct pools {
    struct pool small;   /* a tally, then a rack for each lane, then slots */
    struct pool large;   /* slots only */
    size_t lanes;        /* the most blocks of a fused kernel */
    _Atomic size_t held; /* the bytes that this rank has allocated */
    int attempts;        /* calls that have waited for the large pools */
};

/* The bytes of a small pool before its slots. */
size_t pools_header_bytes(const struct pools *pools);

/* These need the seat's device entered. */
covey_status pool_make(struct seat *seat, struct pool *pool, struct pool_offer *out);
covey_status pool_map(struct seat *seat, struct pool *pool, int rank,
                      const struct pool_offer *offer);
void pools_free(struct pools *pools);

/* Whether this call, which would gain by the large pools, may use them. All ranks get the same
 * answer. The first such calls wait a moment for the others; none depends on them. */
bool pools_grow(struct seat *seat, uint64_t sequence);

#endif
