/* A one-sided call on a GPU's window, as the chores that make it up. */
#ifndef STREAM_COURSE_H
#define STREAM_COURSE_H

#include "stream/berth.h"

/* What a step has of its call: nothing, the buffer, range and value, or an all-to-allv's seal. */
enum cargo { CARGO_NONE, CARGO_DATA, CARGO_SEAL };

struct course {
    int count;
    struct stint {
        uint8_t verb; /* a chore's. Any wait is CHORE_WAIT, however it comes to be run */
        uint8_t cargo;
        int16_t signal;
        int peer;
    } steps[2 * (2 + 2 * BARRIER_ROUNDS)];
};

covey_status course_check(const struct call *call);

/* Unless its kernels may spin, each wait is a step of its own. */
void course_plan(struct course *course, const struct call *call, bool may_spin);

struct chore course_chore(const struct call *call, struct stint step);
/* Needs the device entered. */
covey_status course_launch(const struct call *call, const struct chore *chore, void *stream);

#endif
