/* Enters requests in their engine's recorder. A run enters its collectives itself, and only takes
 * over the flight of one that was queued. */
#ifndef EXEC_LOGBOOK_H
#define EXEC_LOGBOOK_H

#include "exec/engine.h"

/* To that rank, or for ANY_PEER among all. */
enum dump_link logbook_link(const struct member *member, int peer);

/* A collective has its sequence number by now. */
void logbook_open_on_host(covey_request *request);
/* A call that is captured is closed at once, and is not counted. */
void logbook_open_on_gpu(covey_request *request, const char *algorithm, bool is_captured);
/* Accepts a request that was never opened. */
void logbook_close(covey_request *request, covey_status status);

/* A collective that met a failed communicator. */
void logbook_too_late(struct engine *engine, const struct call *call);

/* Around a round of votes, which waits for all ranks as a collective does. */
struct logged logbook_open_vote(struct engine *engine, bool is_shrink);
void logbook_close_vote(struct engine *engine, struct logged logged, covey_status status);

#endif
