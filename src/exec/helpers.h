/* Threads that share the long steps of one rank's calls. Each takes the same part of every step, so
 * a slot's lines stay with one core. The caller does any part that its helper has not begun, so a
 * helper that sleeps or lacks a core costs little. One thread at a time uses them. */
#ifndef EXEC_HELPERS_H
#define EXEC_HELPERS_H

#include "topo/topo.h"

/* A part is long beside the two crossings of a cache line that hand it over. */
#define HELPERS_LEAST_PART (16 * KIB)

struct helpers;

/* Does the elements from `first` on. */
typedef void errand_fn(const void *argument, size_t first, size_t count);

/* `threads` counts the caller. They start at first need, and run on `cpus` if those are enough for
 * all. With one thread, `out` gets NULL, which the rest accept. */
covey_status helpers_make(int threads, const cpu_set_t *cpus, struct helpers **out);
void helpers_free(struct helpers *helpers);

/* Returns once all `count` elements of that width are done. */
void helpers_share(struct helpers *helpers, errand_fn *errand, const void *argument, size_t count,
                   size_t width);

/* For a thread that works beside the program's computation, whose cores are then not idle. */
void helpers_forgo(void);

#endif
