/* Starts a job, decides when and how it ends, and sees that nothing of it is left. */
#ifndef CLI_RUN_SUPERVISOR_H
#define CLI_RUN_SUPERVISOR_H

#include <signal.h>

#include "run/launch.h"

/* Runs in a child of `front`, with `signals` blocked. Gives the job's exit status. */
int supervisor_run(const struct launch *launch, pid_t front, const sigset_t *signals);

#endif
