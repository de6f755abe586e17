/* A group's work waits for all of its streams on a GPU, and they all wait for it. */
#ifndef NCCL_STREAMS_H
#define NCCL_STREAMS_H

#include "nccl/call.h"

/* The stream that one of the `calls` runs on: that of its communicator's first. */
void *streams_track(const struct call *call, const struct call *calls);

/* Before and after the calls are enqueued. */
ncclResult_t streams_fork(const struct call *calls, size_t count);
ncclResult_t streams_join(const struct call *calls, size_t count);

#endif
