/* Keeps a series of operations in order, whichever streams and graphs they are in. One thread at a
 * time adds to a chain. */
#ifndef STREAM_CHAIN_H
#define STREAM_CHAIN_H

#include "device/device.h"

/* Starts as zeroes. */
struct chain {
    void *order;      /* an event after the latest operation; graphs record it at each replay */
    void *captured;   /* an event after the latest that was captured, */
    uint64_t capture; /* and that one's capture */
};

covey_status chain_init(struct chain *chain);
void chain_free(struct chain *chain);

/* Around each operation. `capture` is the stream's, or 0. */
covey_status chain_follow(const struct chain *chain, void *stream, uint64_t capture);
covey_status chain_extend(struct chain *chain, void *stream, uint64_t capture);

/* False also if the device has failed. */
bool chain_is_busy(const struct chain *chain);

/* Makes `follower` wait for what is on `leader` now. */
covey_status chain_streams(void *leader, void *follower);

#endif
