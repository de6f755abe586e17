/* The library's own threads. They take no signal, and run on the whole cpuset, not on the one core
 * that their starter may be pinned to. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>

#include "base/common.h"

/* `name` has at most 15 characters. */
covey_status thread_start(const char *name, void *(*body)(void *), void *argument, pthread_t *out);

#endif
