/* Puts one rank's part of a collective on a stream, for ranks that meet through flags. */
#ifndef STREAM_ENQUEUE_H
#define STREAM_ENQUEUE_H

#include "stream/seat.h"

/* The call has its sequence number. `capture` is the stream's, or 0. Outside a capture, the rank's
 * beacon gets the outcome. */
covey_status enqueue_collective(struct seat *seat, const covey_request *request, void *stream,
                                uint64_t capture);

/* The blocks that share `bytes` best. */
size_t enqueue_blocks(const struct device *device, size_t bytes);

/* The name of the one that it would run. Thread-safe. */
const char *enqueue_algorithm(const struct seat *seat, const struct signature *signature);

#endif
