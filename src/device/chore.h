/* One launch of the kernel that makes the host's one-sided calls. Plain C, for both sides. */
#ifndef DEVICE_CHORE_H
#define DEVICE_CHORE_H

#include <stdbool.h>

#include "covey_device.cuh"
#include "device/dispatch.h"

enum chore_verb {
    /* All blocks share these two. With several, the signal is another chore's. */
    CHORE_PUT,
    CHORE_GET,
    CHORE_ADD,
    CHORE_FLUSH,
    CHORE_BARRIER,
    CHORE_WAIT,
    CHORE_TRY,    /* a wait that gives up at once, and leaves a receipt */
    CHORE_SLEEP,  /* before a stream comes to the counter's gate, */
    CHORE_WAKE,   /* and the wait after it */
    CHORE_DEAL,   /* an all-to-allv's rows and notes, */
    CHORE_RECKON, /* and the reading of the peers' notes */
    CHORE_BOXES,  /* which have a kernel of their own */
    CHORE_SERVE,  /* the inbox */
};

enum receipt { RECEIPT_NONE, RECEIPT_NOT_YET, RECEIPT_DONE };

/* In pinned memory. */
struct bureau {
    struct covey_device_desk desk;
    unsigned receipt;
    unsigned closed_peer;  /* 1 + a rank whose part was to be read after it had freed it */
    unsigned flooded_peer; /* 1 + a rank that was to get `rows`, which are more than `capacity` */
    unsigned odd_peer;     /* 1 + a rank whose seal is not that of this call */
    covey_u64 rows, capacity;
    covey_u64 one; /* for a copy to read */
};

struct chore {
    struct covey_device_window window; /* with the call's deadline */
    int verb, peer, signal;
    unsigned how; /* of a wait, as in a notice */
    char *buffer;
    uint64_t offset; /* or the seal of a barrier, or of one of its rounds; see dispatch.h */
    uint64_t amount; /* bytes, or the value that is added or awaited */
    struct dispatch dispatch;
};

#endif
