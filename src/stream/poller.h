/* A stream tells the host nothing but what it writes to pinned memory, so threads poll for that.
 * They poll less often the longer nothing has moved. A process has two, while it uses a GPU. */
#ifndef STREAM_POLLER_H
#define STREAM_POLLER_H

#include "base/list.h"

enum poller_name {
    /* Does all that a waiting stream depends on. It never calls the device, since such a call can
     * block until that very stream has drained. */
    WATCHER,
    HELPER, /* calls the device, and ends requests */
    POLLERS
};

enum pace {
    PACE_RESTING, /* a look every few milliseconds will do */
    PACE_WAITING,
    PACE_MOVED,
    PACE_DONE, /* the poller has let go of the task before the call that gives this */
};

struct task {
    struct list node;
    enum pace (*poll)(struct task *task, int64_t now);
};

/* The threads run while anybody holds them. Whoever has a task has a hold. */
covey_status pollers_hold(void);
void pollers_drop(void);

void poller_add(enum poller_name name, struct task *task);
/* Says that a task has something to do. */
void poller_wake(enum poller_name name);
bool poller_is_caller(enum poller_name name);

#endif
