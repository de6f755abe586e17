/* Tells the recorder what the GPU has run between flags. The kernels note each lap in pinned
 * memory, since a replay makes no call on the host. Thread-safe, and it never calls the device. */
#ifndef STREAM_LAPS_H
#define STREAM_LAPS_H

#include "exec/engine.h"

/* Part of a seat. */
struct laps {
    pthread_mutex_t lock;
    uint64_t turns;           /* that have been collected */
    struct flight **expected; /* a queue of those that were issued, and await their laps */
    uint64_t first, end;
    struct flight *replay; /* that the stream has been seen inside */
    uint64_t replay_turn;
    int64_t lead; /* of the host's wall clock over the GPU's */
    bool knows_lead;
};

/* clang-format off */
#define LAPS_INIT {.lock = PTHREAD_MUTEX_INITIALIZER}
/* clang-format on */

/* For a numbered call that is about to be enqueued. */
void laps_expect(struct seat *seat, const covey_request *request);

/* True if there were so many that the next look had better come soon. */
bool laps_collect(struct seat *seat);

#endif
