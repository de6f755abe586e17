/* The supervisor of one run. It builds the network, starts the actors, completes their faults, sees
 * them all to their ends, and has the run judged. */
#ifndef CHAOS_RUN_H
#define CHAOS_RUN_H

#include "chaos/scenario.h"

struct outcome {
    int hits[PHASES][SETTINGS];
    int losses;    /* errors that named a lost rank */
    int recovered; /* ranks that had such an error, and went on to the end */
    int quit;      /* ranks that ended for want of a majority */
};

/* For a process of its own, since it enters namespaces. Exits with EXIT_SUCCESS, EXIT_SKIPPED, or
 * EXIT_FAILURE and the whole story on standard error. */
_Noreturn void run_main(const struct scenario *scenario, struct outcome *out);

/* Gives this process namespaces of its own, or ends it with EXIT_SKIPPED. */
void run_isolate(const struct network *network, int machines);

#endif
