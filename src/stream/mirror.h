/* Stands in for buffers that a seat's kernels cannot reach, with copies in its device's memory. */
#ifndef STREAM_MIRROR_H
#define STREAM_MIRROR_H

#include "stream/seat.h"

/* Whether the seat's kernels can address it. */
bool mirror_reaches(const struct seat *seat, const void *buffer);

/* Whether some buffer is on another GPU or, unless the host can do the copying, pageable. */
bool mirror_is_needed(const struct seat *seat, const struct call *call, bool on_host);

/* Copies the input once the request's stream has drained, and gives a request to run in its place.
 * When that one ends, the helper copies the output back and ends the first. */
covey_status mirror_wrap(struct seat *seat, covey_request *request, covey_request **out);

#endif
