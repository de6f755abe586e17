/* Who started this process, as the environment tells: its place in the job, and the way to the
 * other ranks. Where launchers nest, the innermost counts. */
#ifndef START_LAUNCHER_H
#define START_LAUNCHER_H

#include "base/common.h"

#define LAUNCHER_TEXT_MAX 320

enum way { WAY_ALONE, WAY_ADDRESS, WAY_TORCH, WAY_PMIX, WAY_STORE };

struct launcher {
    enum way way;
    const char *name;
    int rank, size; /* PMIx has the last word on these three */
    bool one_machine;
    char address[LAUNCHER_TEXT_MAX]; /* of rank 0, or of torchrun's store */
    const char *address_from;        /* the variables that gave it */
    char run[LAUNCHER_TEXT_MAX];     /* torchrun's name for the job */
};

/* A job of several ranks that have no way to meet is refused, with the line to add. */
covey_status launcher_read(struct launcher *out);

/* This process's rank, as far as the variables alone tell, for messages. -1 if they do not. */
int launcher_rank(void);

/* How often the job has been restarted. Only counts by the same counter compare: each of torchrun's
 * agents keeps its own, and they drift apart. */
struct attempt {
    uint64_t counter; /* 0 if nobody counts */
    uint64_t restarts;
};

struct attempt launcher_attempt(void);

/* What ends a refusal: the two variables that work under any launcher. */
#define LAUNCHER_ADVICE                                                                   \
    "add `export COVEY_ADDR=<rank 0's host>:29400 COVEY_SECRET=$(openssl rand -hex 16)` " \
    "before the launcher's line"

#endif
