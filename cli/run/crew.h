/* Starts the processes of a job, as children of this one: the ranks and their relays. */
#ifndef CLI_RUN_CREW_H
#define CLI_RUN_CREW_H

#include <sys/types.h>

#include "run/launch.h"

/* An id is 0 where there is no such process. */
struct crew {
    pid_t ranks[HOST_MAX_RANKS]; /* each leads a process group */
    pid_t relays[HOST_MAX_RANKS];
    int rank_count, relay_count;
    int notices; /* lines written here reach stderr; closing it ends the relays. Never blocks. */
};

/* Gives 0, or else an exit status, with the cause as the last error. `crew` then holds those that
 * had been started. */
int crew_start(struct crew *crew, const struct launch *launch);

#endif
