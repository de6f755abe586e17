/* A relay is a process that copies the output of some ranks, line by line, with the rank in front.
 * A job has several, because one process may not be allowed two descriptors for every rank.
 *
 * Any bytes pass. A line is written whole, unless it is longer than RELAY_LINE_MAX, or is a prompt
 * or a progress bar that somebody at a terminal is waiting for. */
#ifndef CLI_RUN_RELAY_H
#define CLI_RUN_RELAY_H

#include "base/common.h"

#define RELAY_LINE_MAX (64 * MIB)
#define RELAY_RANKS_MAX 256

/* What the relays of one job share. */
struct outlet;

/* NULL with errno set. It lasts as long as the process. */
struct outlet *outlet_make(void);

struct relay {
    struct outlet *outlet;
    const char *speaker;
    int first_rank, ranks;
    int pipes[RELAY_RANKS_MAX][2]; /* the reading ends for each rank's stdout and stderr */
    /* The supervisor's messages, which one relay copies. When this pipe is closed, every relay
     * passes on what it has left, and returns. The others also return once their ranks' pipes end.
     */
    int notices;
    bool copies_notices;
};

/* If the output cannot be written, it sends the parent SIGPIPE and discards the rest. */
void relay_run(const struct relay *relay);

#endif
