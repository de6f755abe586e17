/* A collective whose ranks' buffers are all in reach of one kernel. Nothing is sent, so there is no
 * plan: each output is combined straight from the inputs that define it. */
#ifndef STREAM_DIRECT_H
#define STREAM_DIRECT_H

#include "stream/seat.h"

/* `requests` has one entry per rank. A difference between them fails the communicator. */
covey_status direct_match(struct trace *trace, const covey_request *const *requests);

/* For calls that match. */
covey_status direct_enqueue(const struct seat *seat, const covey_request *const *requests,
                            void *stream);

#endif
