/* The subcommands of `covey`. Each gets its own name as argv[0], and gives the exit status. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "covey.h"

#define DOTTED_(major, minor, patch) #major "." #minor "." #patch
#define DOTTED(major, minor, patch) DOTTED_(major, minor, patch)
#define VERSION_TEXT DOTTED(COVEY_VERSION_MAJOR, COVEY_VERSION_MINOR, COVEY_VERSION_PATCH)

/* The exit status for a command line that makes no sense. */
#define EXIT_USAGE 2
/* A name that is so near to a real one is taken for a slip, and the real one is suggested. */
#define MOST_SLIPS 2

int run_main(int argc, char **argv);
int info_main(int argc, char **argv);
int bench_main(int argc, char **argv);
int tune_main(int argc, char **argv);
int explain_main(int argc, char **argv);
int why_main(int argc, char **argv);
int top_main(int argc, char **argv);
int trace_main(int argc, char **argv);

#endif
