#include <stdio.h>
#include <stdlib.h>

#include "commands.h"
#include "options.h"
#include "run/launch.h"
#include "run/preload.h"

#define RESTARTS_USUAL 10
#define RESTARTS_MAX 1000000

static bool replace_nccl(const char *speaker)
{
    char library[PATH_MAX];
    if (preload_nccl(library) != COVEY_OK) {
        fprintf(stderr, "%s: %s\n", speaker, covey_last_error());
        return false;
    }
    fprintf(stderr, "%s: NCCL's calls go to Covey, through %s\n", speaker, library);
    return true;
}

int run_main(int argc, char **argv)
{
    struct launch launch = launch_default("covey run");
    bool nccl = false;
    const struct option_spec options[] = {
        {'n', "ranks", OPTION_INTEGER, &launch.ranks, .help = "how many ranks to start, up to 1024",
         1, HOST_MAX_RANKS},
        {0, "bind", OPTION_SWITCH, &launch.bind,
         .help = "give each rank its own share of the cores"},
        {0, "no-prefix", OPTION_SWITCH, &launch.no_prefix,
         .help = "leave the ranks' output as it is"},
        {0, "nccl", OPTION_SWITCH, &nccl, .help = "run a program that was built for NCCL on Covey"},
        {0, "restart", OPTION_SWITCH, &launch.restart,
         .help = "replace a rank that fails, and let the others go on"},
        {0, "max-restarts", OPTION_INTEGER, &launch.max_restarts,
         .help = "the same, up to N times in the whole job (10)", 1, RESTARTS_MAX},
        {0, "grace", OPTION_DURATION, &launch.grace,
         .help = "from a rank's failure to SIGTERM for the others (2s)"},
        {0, "kill-after", OPTION_DURATION, &launch.kill_after,
         .help = "from SIGTERM or Ctrl-C to SIGKILL (5s)"},
    };
    const struct usage usage = {
        .command = "run",
        .synopsis = "-n N [OPTION]... [--] PROGRAM [ARGUMENT]...",
        .about =
            "Starts N copies of PROGRAM on this machine, which find each other with\n"
            "covey_comm_from_env. Each line of output gets its rank in front, and rank 0 gets the\n"
            "input. The exit status is the first failed rank's. No process outlives the job.\n\n"
            "With --restart, a replacement has the same RANK, and COVEY_NEWCOMER=1. It waits in\n"
            "covey_comm_from_env until the others take it in with covey_comm_grow. A job whose\n"
            "survivors finish exits with 0.",
        .examples = "  covey run -n 4 -- ./train --epochs 3\n"
                    "  covey run -n 8 --bind --kill-after 2min -- python train.py\n"
                    "  covey run -n 4 --restart -- ./elastic\n"
                    "  covey run -n 4 --nccl -- python train.py\n",
        .options = options,
        .option_count = LENGTH(options),
        .ends_at_operand = true,
    };
    launch.argv = argv + options_read(&usage, argc, argv);
    if (launch.ranks == 0)
        options_refuse(&usage, "say how many ranks to start, before the program: -n 4");
    if (!launch.argv[0])
        options_refuse(&usage, "name the program to run: covey run -n %d -- ./train", launch.ranks);
    if (launch.max_restarts)
        launch.restart = true;
    else
        launch.max_restarts = RESTARTS_USUAL;
    if (nccl && !replace_nccl(launch.speaker))
        return EXIT_FAILURE;
    return launch_job(&launch);
}
