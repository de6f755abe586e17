/* Runs calls that involve a GPU, in a stream's order. A rank's `seat` is what it keeps for that.
 *
 * The path of a communicator's collectives depends only on what all ranks agreed when it was made.
 * Messages, and all calls of a communicator that has a rank on a CPU, run on the host executor,
 * through pinned memory. Whatever goes wrong fails the communicator, and every stream drains. */
#ifndef STREAM_STREAM_H
#define STREAM_STREAM_H

#include "exec/engine.h"

struct seat;

/* What each rank's area needs at its end. */
size_t stream_area_bytes(int ranks);

/* A collective of set-up, for all ranks of a communicator that has any on a GPU. Those on a CPU get
 * no seat. */
covey_status stream_join(struct engine *engine, const struct params *params, struct seat **out);

/* A seat for a rank on a CPU that comes to use a GPU's memory or stream after all. */
covey_status stream_visit(struct engine *engine, const struct params *params, int ordinal,
                          struct seat **out);

/* Returns once this rank's collectives that involve the GPU have ended, replays that were launched
 * among them. After a failure it waits only for the streams to be released, and not for earlier
 * work that holds one up. Messages do not count. The caller has a hold on the engine. */
void stream_drain(struct seat *seat);

/* After engine_retire_windows: ends the waits on windows in streams and kernels, and no other work.
 * It waits for nothing. The caller has a hold on the engine. */
void stream_retire_windows(struct seat *seat);

/* Adds the seat's part. It does not call the device. */
void stream_usage(const struct seat *seat, covey_usage *usage);

/* Brings the recorder up to date with what the GPU has run. It does not call the device either. */
void stream_update_recorder(struct seat *seat);

/* Why the rank's kernels cannot reach the memory of all ranks of its host, or "". */
const char *stream_apartness(const struct seat *seat);

/* Before engine_close: lets work that is only on a stream end, unless a peer keeps it waiting. */
void stream_flush(struct seat *seat);
/* After it: returns once the streams have drained. What a graph needs lasts as long as the graph.
 */
void stream_close(struct seat *seat);
/* When the engine is released. NULL is accepted. */
void stream_free(struct seat *seat);

/* Refuses a call that the seat cannot run. */
covey_status stream_check(struct seat *seat, const covey_request *request);

/* Whether all of the seat's collectives go through the host's memory, with a window or without. */
bool stream_stages(const struct seat *seat);
/* Whether a call is to work on a GPU's window that all have mapped. All ranks find the same. */
bool stream_pays_on_window(const struct seat *seat, const struct signature *signature);

/* Starts requests that have begun, in order; one without a `seat` goes to its engine. It waits for
 * peers only where docs/cuda.md says so, and then only once all have started. */
void stream_launch(covey_request *const *requests, size_t count);

/* The rank's status, at an address that kernels can read too. */
covey_status stream_status_word(struct seat *seat, const volatile uint32_t **out);

#endif
