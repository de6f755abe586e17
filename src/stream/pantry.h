/* A seat's pinned memory. What is given back is kept for the next call, because freeing it would
 * wait for every stream of the device. Thread-safe. */
#ifndef STREAM_PANTRY_H
#define STREAM_PANTRY_H

#include <pthread.h>

#include "exec/stage.h"

/* A batch's place in the one buffer that a seat's collectives use in turn. */
#define PANTRY_COMMON_BYTES STAGE_USUAL_BYTES

struct jar {
    struct jar *next;
    size_t bytes;
    char *memory;
};

struct pantry {
    pthread_mutex_t lock;
    struct jar *spare;
    _Atomic size_t lent; /* bytes, beside `common` */
    struct jar *common;
    _Atomic bool common_in_use;
};

/* clang-format off */
#define PANTRY_INIT {.lock = PTHREAD_MUTEX_INITIALIZER}
/* clang-format on */

/* These three may call the device, which the caller has entered. */
covey_status pantry_take(struct pantry *pantry, size_t bytes, struct jar **out);
/* For the thread that issues collectives, which always asks for the same size. */
covey_status pantry_common(struct pantry *pantry, size_t bytes, struct jar **out);
void pantry_free(struct pantry *pantry);

/* NULL is accepted. */
void pantry_give(struct pantry *pantry, struct jar *jar);

#endif
