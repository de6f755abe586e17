/* Runs one collective's program on the host: the loop over slices and lanes, and the ops
 * themselves. It never sleeps or makes a system call for the time, and for a shape that it has seen
 * it allocates nothing. One thread at a time uses a run. */
#ifndef EXEC_RUN_H
#define EXEC_RUN_H

#include "exec/shelf.h"
#include "exec/stage.h"
#include "exec/windowed.h"

struct run {
    struct trace *trace;
    const struct call *call;
    struct batches batches; /* of a staged call; otherwise only the caller's buffers */
    size_t batch_end;       /* the first slice that is not ready */
    bool staged;
    uint64_t moves; /* changes whenever the call gets any further */
    struct recorder *recorder;
    enum dump_link link;
    struct flight *flight; /* of the call in hand, and how that is counted */
    uint8_t meter;
    bool was_queued; /* so it has its flight from then */
    bool is_timed;
    size_t bytes;
    struct program program;
    struct windowed windowed; /* in its place, for a call on a window */
    struct shelf shelf;
};

/* Enters the call in the history and goes on as run_advance does; `call` must outlive the run. */
covey_status run_start(struct run *run, const struct call *call, unsigned spins, unsigned passes);

/* Goes over the lanes until the call ends, `spins` polls in a row bring nothing, or it has made
 * `passes` that brought something; the last two give COVEY_PENDING. A failure has been set in the
 * trace, but not reported. */
covey_status run_advance(struct run *run, unsigned spins, unsigned passes);

/* A rank that the stalled call needs, or -1, and whether it needs that rank to read. */
int run_awaited(const struct run *run, bool *wants_room);

/* Fails the communicator because the peer's next header is `seen`, and not `mine`. */
void run_fail_mismatch(struct run *run, struct signature mine, int peer,
                       const struct signature *seen) __attribute__((cold));

/* Fails the communicator if the stalled call needs the slot of a message that its reader has gone
 * past: that rank made another call, and may by now be waiting for this one. */
void run_check_taken(struct run *run);

#endif
