/* Keeps the deadlines of a seat's collectives, replays included, and drains its streams once the
 * communicator has failed or closed. It runs on the watcher. */
#ifndef STREAM_WATCHDOG_H
#define STREAM_WATCHDOG_H

#include "member/watch.h"
#include "stream/poller.h"

/* A wait, and the call that it is known by. */
struct suspense {
    struct stall stall;
    struct signature signature;
    const struct seat *seat;
    uint64_t number; /* 0 if there is none */
};

/* Part of a seat. Starts as zeroes. */
struct watchdog {
    struct task task;
    struct suspense stream, meeting;
    _Atomic bool dismissed, gone;
};

/* Stops the seat's later kernels now, and not only at the next look. */
void watchdog_stop_if_failed(struct seat *seat);

void watchdog_start(struct watchdog *watchdog);
/* True once it has gone; ask until then. Streams pass its flags for good from then on. */
bool watchdog_dismiss(struct watchdog *watchdog);

#endif
