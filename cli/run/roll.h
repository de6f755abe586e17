/* Which ranks of a job are members of its communicator, and which are replacements that still wait
 * to be taken in. Each process gets a ticket, and the library hands it back once it has joined
 * (start/check_in.h). A ticket is random, so no other process can answer for a rank. */
#ifndef CLI_RUN_ROLL_H
#define CLI_RUN_ROLL_H

#include "base/common.h"

#define TICKET_MAX 32

struct roll {
    int socket;
    char name[8];
    bool formed; /* the job has made its communicator, which takes all the first processes */
    struct {
        char ticket[TICKET_MAX];
        bool waiting;
    } ranks[HOST_MAX_RANKS];
};

/* From now on, SIGIO says that a ticket has come. */
covey_status roll_open(struct roll *roll);

/* Gives `rank` a fresh ticket, for a process that is about to start. */
covey_status roll_enter(struct roll *roll, int rank, bool replacement);
/* Voids the ticket of a process that has ended. */
void roll_strike(struct roll *roll, int rank);

/* Reads tickets up to one of a waiting replacement, and gives its rank. -1 when none is left. */
int roll_next_joined(struct roll *roll);

int roll_waiting(const struct roll *roll);

#endif
