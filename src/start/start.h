/* Starting a job. Whatever the launcher, ranks either know an address, or rank 0 offers an id and
 * publishes it through a store or PMIx, and the others fetch it. If rank 0 fails first, it
 * publishes why. Starts at one place in one process run in the order in which they were queued. */
#ifndef START_START_H
#define START_START_H

#include "base/list.h"
#include "member/member.h"
#include "member/patience.h"
#include "start/notice.h"

#define STORE_PREFIX_MAX 512

struct start {
    /* The caller fills in these. Only start_run calls `join`, perhaps more than once. */
    const char *name;
    const struct params *params;
    covey_status (*join)(struct start *start, const struct venue *venue, struct lookout *lookout);

    struct launcher launcher;
    struct attempt attempt;
    covey_store store;
    char prefix[STORE_PREFIX_MAX + 1];
    struct list queued;
    unsigned generation;
};

/* Both read the environment and wait for nothing. After a success, start_end must follow. */
covey_status start_from_env(struct start *start);
covey_status start_from_store(struct start *start, const covey_store *store, const char *prefix,
                              int rank, int size);

/* Finds the venue and joins. Any thread may call it. */
covey_status start_run(struct start *start);

/* Instead of start_run: on rank 0, tries for a few seconds to pass the last error on to the other
 * ranks. Needs no `params`, and keeps the last error. */
void start_give_up(struct start *start, covey_status status);

/* Lets the next start at this place run. One that is all zeroes or has ended is accepted. */
void start_end(struct start *start);

#endif
