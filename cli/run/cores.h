/* Divides the processors that this process may use among ranks. */
#ifndef CLI_RUN_CORES_H
#define CLI_RUN_CORES_H

#include <sched.h>

struct cores {
    int count, cpu_count;
    int cpus[CPU_SETSIZE];      /* the hardware threads of one core are neighbours */
    int first[CPU_SETSIZE + 1]; /* where each core begins in `cpus` */
};

/* Fails with errno set. */
int cores_find(struct cores *out);

/* Whole cores while there is one for each rank, and a single hardware thread beyond that. */
cpu_set_t cores_share(const struct cores *cores, int rank, int ranks);

#endif
