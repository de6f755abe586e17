/* Finds out why a wait for a counter on a GPU goes on, whoever launched it, and lets all such waits
 * end once the communicator has failed, closed or shrunk. It never calls the driver. */
#ifndef STREAM_SENTRY_H
#define STREAM_SENTRY_H

#include "stream/seat.h"

struct berth;

/* A rank without which a wait cannot end. If it is PRESENT, it has failed. */
struct loss {
    int rank; /* -1 if there is none */
    enum presence presence;
};

/* One wait. A peer may have signalled before it was lost, so only a later try counts. */
struct inquest {
    struct signature signature;
    struct stall stall;
    struct loss loss;
};

/* `counter` and `how` are as in a notice. */
void inquest_init(struct inquest *inquest, const struct engine *engine, int counter, unsigned how,
                  uint64_t value);
/* Keeps `stall.timeout`, and sets `loss` once all that a lost rank sent has taken effect. */
void inquest_look(struct inquest *inquest, struct engine *engine, int64_t now);

/* Fails the communicator, since no caller can be told. */
void sentry_fail(struct engine *engine, const struct signature *signature, struct loss loss);

/* Part of a berth, and the watcher's. */
struct sentry {
    struct list waits;
    int64_t due;
    bool is_stalled, has_warned;
};

/* clang-format off */
#define SENTRY_INIT(sentry) {.waits = LIST_INIT((sentry).waits)}
/* clang-format on */

void sentry_look(struct berth *berth, int64_t now);
void sentry_retire(struct berth *berth);

#endif
