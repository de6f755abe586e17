/* Starts the processes of a job, as children of this one: the ranks and their relays. */
#ifndef CLI_RUN_CREW_H
#define CLI_RUN_CREW_H

#include <sys/types.h>

#include "run/cores.h"
#include "run/launch.h"
#include "run/relay.h"
#include "run/roll.h"

/* A replacement has a relay of its own, which lasts as long as anything holds its output open. */
#define RELAYS_MAX (4 * HOST_MAX_RANKS)

/* An id is 0 where there is no such process. */
struct crew {
    pid_t ranks[HOST_MAX_RANKS]; /* each leads a process group */
    pid_t relays[RELAYS_MAX];
    int rank_count, relay_count;
    int notices; /* lines written here reach stderr; closing it ends the relays. Never blocks. */
    struct roll roll; /* only under --restart */

    const struct launch *launch;
    struct cores cores;
    struct relay relay; /* the next to be started */
};

/* Gives 0, or else an exit status, with the cause as the last error. `crew` then holds those that
 * had been started. */
int crew_start(struct crew *crew, const struct launch *launch);

/* Starts a newcomer in the place of a rank that has ended. */
covey_status crew_replace(struct crew *crew, int rank);

int crew_living_ranks(const struct crew *crew);
int crew_living_relays(const struct crew *crew);

#endif
