/* A one-sided call on a GPU's window, from its launch to the end of its request.
 *
 * Calls to one peer keep the order of issue, whatever their streams; in a graph only its edges
 * order them. A wait that has no stream to hold up never spins on the GPU, where it could be in the
 * way of the call that ends it: the helper launches one try after another. Everything here needs
 * the seat's device entered, and whatever goes wrong fails the communicator. */
#ifndef STREAM_TRIP_H
#define STREAM_TRIP_H

#include "stream/berth.h"

struct trip;

/* Whether such a call waits for some other rank's. */
bool trip_waits(const struct call *call);
/* Whether some other rank may wait for this one too. */
bool trip_signals(const struct trip *trip);

covey_status trip_new(covey_request *request, const struct capture *capture, struct trip **out);

/* Either these two in turn, */
void trip_enqueue(struct trip *trip, void *stream);
void trip_follow(struct trip *trip);
/* or this, which starts after the stream's earlier work and does not hold it up. */
void trip_drive(struct trip *trip, void *stream);

#endif
