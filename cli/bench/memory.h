/* Where the benchmark's buffers live. Nothing else in it touches a buffer. */
#ifndef CLI_BENCH_MEMORY_H
#define CLI_BENCH_MEMORY_H

#include "base/common.h"

struct memory {
    const char *name;         /* as in COVEY_DEVICE, without the number */
    void *stream;             /* for each measured call, or NULL */
    size_t (*capacity)(void); /* more than this, all ranks together cannot have */
    covey_status (*allocate)(size_t bytes, void **out);
    void (*release)(void *buffer); /* accepts NULL */
    /* Between a buffer and host memory, either way, after all calls so far. Done on return. */
    covey_status (*copy)(void *to, const void *from, size_t bytes);
    /* Waits for the calls on the stream. */
    covey_status (*drain)(void);
};

/* Ordinary malloc buffers. */
extern const struct memory host_memory;

/* Plain allocations on a GPU, with the calls on a stream. `device` is as in covey_config, and stays
 * this thread's until the process ends. */
covey_status gpu_memory_open(int device, const struct memory **out);

#endif
