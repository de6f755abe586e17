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

#include "options.h"

struct launch {
    const char *speaker; /* begins each of the launcher's own messages */
    char **argv;
    int ranks;
    bool bind, no_prefix, restart;
    bool as_rank; /* launch_self has started this process */
    int max_restarts;
    int64_t grace, kill_after;
};

struct launch launch_default(const char *speaker);

/* Gives the exit status, once every process of the job is gone. */
int launch_job(const struct launch *launch);

/* ---- For a command that is one rank of a job, or with -n starts its own ranks ---- */

#define LAUNCH_AS_RANK "as-rank"
/* clang-format off */
#define LAUNCH_OPTIONS(launch, least)                                                              \
    {'n', "ranks", OPTION_INTEGER, &(launch).ranks, "start this many ranks", least,                \
     HOST_MAX_RANKS},                                                                              \
    {0, "bind", OPTION_SWITCH, &(launch).bind, "and bind them to cores", 0, 0},                    \
    {0, LAUNCH_AS_RANK, OPTION_SWITCH, &(launch).as_rank, NULL, 0, 0}
/* clang-format on */

/* Refuses those options where they make no sense. `advice` is for a rank that was given -n. */
void launch_check_options(const struct launch *launch, const struct usage *usage,
                          const char *advice);

static inline bool launch_is_due(const struct launch *launch)
{
    return launch->ranks && !launch->as_rank;
}

/* As launch_job, with this very command line as the program. */
int launch_self(struct launch launch, int argc, char **argv);

#endif
