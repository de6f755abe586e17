/* What a rank keeps on its GPU for one window: the table that kernels read, the desk where they
 * talk to the host, and the rings to and from the proxy. The window lends it all shared memory. */
#ifndef STREAM_BERTH_H
#define STREAM_BERTH_H

#include "exec/exposure.h"
#include "stream/litter.h"
#include "stream/postman.h"
#include "stream/sentry.h"

static_assert(COVEY_DEVICE_COUNTERS - COVEY_SIGNALS == BARRIER_ROUNDS,
              "kernels and hosts pair up in a barrier");

struct berth {
    struct seat *seat; /* held */
    struct list in_seat;
    struct exposure *exposure;         /* until it is dropped */
    struct covey_device_window window; /* the host's copy, */
    struct covey_device_part *parts;   /* and of these */
    struct covey_device_window *handle;
    struct bureau *bureau;
    bool is_open, has_gates;
    _Atomic bool is_unwatched, is_dropped;

    pthread_mutex_t lock; /* `latest`, and what its holder launches */
    void **latest;        /* by rank: an event after the latest call to it, or NULL */
    struct trip *trying;  /* the helper's: whose receipt the bureau has */

    struct task task; /* on the watcher, with the next two */
    struct sentry sentry;
    struct postman postman;
    struct litter litter;
};

/* What a berth needs of its GPU's memory, where a panel comes first, and of shared host memory. */
size_t berth_device_bytes(int ranks);
size_t berth_shared_bytes(void);

/* These two need the seat's device entered. The first makes it the exposure's. */
covey_status berth_new(struct seat *seat, struct exposure *exposure, int64_t timeout);
/* `shared` may be NULL for another rank's part, unless that rank has gates. */
covey_status berth_enter(struct berth *berth, int rank, char *base, void *panel, void *shared);
/* Once all parts are entered, and the exposure knows whether it is common. */
covey_status berth_open(struct berth *berth);

/* From now on the host's calls leave this rank's part alone. */
void berth_close(struct berth *berth);
/* When the exposure is released. It calls no driver. */
void berth_drop(struct berth *berth);

/* What its kernels' waits end with. A shrink leaves the communicator healthy, but not this. */
static inline covey_status berth_status(const struct berth *berth)
{
    const struct engine *engine = berth->seat->engine;
    return engine->mailbox.is_retired ? COVEY_ERR_STALE : engine_status(engine);
}

/* Keeps the window for as long as the graph lasts. */
covey_status berth_keep(struct berth *berth, const struct capture *capture);

/* Says that the GPU may wait on it from now on with no call by the host. */
void berth_unwatch(struct berth *berth);
/* That, and gives what kernels need. */
const struct covey_device_window *berth_handle(struct berth *berth);

/* Whether some kernel's letters have yet to be sent. */
bool berths_have_mail(struct seat *seat);

#endif
