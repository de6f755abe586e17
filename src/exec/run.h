/* Runs one collective's plan on the host: the loop over slices and lanes, and the steps themselves.
 * It never sleeps and never reads the clock, and for a shape that it has seen it allocates nothing.
 * One thread at a time uses a run. */
#ifndef EXEC_RUN_H
#define EXEC_RUN_H

#include "algo/tuner.h"
#include "exec/stage.h"
#include "link/link.h"
#include "reduce/reduce.h"

#define RUN_SCRATCH_BYTES (256 * KIB)

struct cursor {
    const struct step *step;
    size_t slice, slices; /* `slice` is SIZE_MAX once the lane has finished them all */
};

/* What follows from a call's signature alone, and so serves the next call of the same shape. */
struct binding {
    struct signature shape; /* its sequence number is zero */
    const struct plan *plan;
    size_t slice, slices, window;
    size_t width[FORM_END]; /* bytes per element */
    reduce_fn *kernel;
    bool general;   /* operands need scaling, dividing or converting */
    bool pairwise;  /* lanes have their own counts */
    unsigned hints; /* for a combine whose last destination is the output */
    size_t stride;  /* of the shares, if the plan cuts the buffer */
};

/* Where a region's chunks lie: the caller's buffer, or a stage's batch. */
struct view {
    char *base;
    struct layout layout;
};

struct run {
    struct trace *trace;
    struct link *link;
    struct tuner *tuner;
    const struct reducer *reducer;
    struct binding binding;

    const struct call *call;
    struct view views[REGION_OUTPUT + 1];
    struct layout pieces[REGION_OUTPUT + 1]; /* the chunks' true lengths */
    size_t origin, batch_end; /* the views' first element, and their last slice + 1 */
    uint64_t moves;

    struct cursor *cursors;
    struct link_slot *slots;
    void **addresses;
    uint8_t *traits;
    char *scratch;
    uint64_t logged[CALL_KIND_END][2]; /* size classes whose choice was logged, by narrowness */
};

covey_status run_init(struct run *run, struct trace *trace, struct link *link, struct tuner *tuner,
                      const struct reducer *reducer);
void run_destroy(struct run *run);

/* Enters the call in the history and readies it; `call` must outlive the run. Gives COVEY_PENDING,
 * or the result of a call that has nothing to do or cannot start. */
covey_status run_start(struct run *run, const struct call *call);

/* Goes over the lanes until the call ends, `idle_passes` in a row bring nothing, or `busy_passes`
 * have brought something. A failure has been set in the trace, but not reported. */
covey_status run_advance(struct run *run, unsigned idle_passes, unsigned busy_passes);

/* A rank that the stalled call needs, or -1. */
int run_awaited(const struct run *run);

#endif
