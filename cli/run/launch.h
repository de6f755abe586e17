/* Runs a job: several ranks of one program on this machine.
 *
 *   front            the process that the user started; it only hands signals on
 *   `- supervisor    in a session of its own; adopts every orphan of the job
 *      |- ranks      each in a process group of its own
 *      `- relays     put the rank before each line
 *
 * The terminal and the user's shell reach the front alone, so a rank gets each signal once. The
 * front and the supervisor each end the job when the other is killed. Neither carries output, so a
 * reader that stalls cannot keep them from it. */
#ifndef CLI_RUN_LAUNCH_H
#define CLI_RUN_LAUNCH_H

#include "base/common.h"

struct launch {
    const char *speaker; /* begins each of the launcher's own messages */
    char **argv;
    int ranks;
    bool bind, no_prefix, restart;
    int max_restarts;
    int64_t grace, kill_after;
};

struct launch launch_default(const char *speaker);

/* Gives the exit status, once every process of the job is gone. */
int launch_job(const struct launch *launch);

/* The same for this very command, whose ranks get one more option. */
#define LAUNCH_AS_RANK "as-rank"
int launch_self(struct launch launch, int argc, char **argv);

#endif
