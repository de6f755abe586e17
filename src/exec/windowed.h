/* Collectives whose data lies in a window that every rank has mapped, so that nothing is staged.
 *
 * A rank only ever reads its peers' parts and writes its own buffers, so nothing can arrive late.
 * The notices go by the fan-out channel: one to open, with the call's signature and offsets; one
 * for each slice of a rank's output that its peers are to fetch; and one to close. */
#ifndef EXEC_WINDOWED_H
#define EXEC_WINDOWED_H

#include "plan/call.h"

struct run;
struct trace;

/* Starts as zeroes. */
struct windowed {
    size_t slices, shown; /* in all, and those of them that the peers fetch */
    size_t made;          /* slices */
    size_t told, heard;   /* notices: sent, and taken from every peer */
    int distance;         /* to the peer whose notice is next */
    unsigned hints;
    const char **inputs, **outputs; /* by rank */
    const void **sources;
};

/* Which buffers of such a call must lie in its window; none if it ignores the window. */
enum { WINDOWED_INPUT = 1, WINDOWED_OUTPUT = 2 };
unsigned windowed_buffers(enum call_kind kind);

/* Given a window that all have mapped: whether a call can work on it, and whether it is to run
 * here. All ranks find the same. */
bool windowed_is_possible(const struct signature *signature, int ranks);
bool windowed_pays(const struct signature *signature, int ranks);

/* The next three are as those of run.h. The first only fails, or gives COVEY_PENDING. */
covey_status windowed_start(struct run *run);
covey_status windowed_advance(struct run *run, unsigned spins, unsigned passes);
int windowed_awaited(const struct run *run, bool *wants_room);

/* Fails the communicator because that rank has passed another window in the same call. */
void windowed_fail_other(struct trace *trace, const struct signature *signature, int rank);

void windowed_destroy(struct windowed *windowed);

#endif
