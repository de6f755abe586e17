/* The little that the adapter asks of CUDA's driver itself, which is loaded on first need. */
#ifndef NCCL_GPU_H
#define NCCL_GPU_H

#include "nccl/abi.h"

#define NO_GPU (-1)
#define LEGACY_STREAM ((void *)1)
#define THREAD_STREAM ((void *)2)

/* 0 if there is no driver, or it sees no GPU. */
int gpu_count(void);
/* The device that CUDA's runtime would use on this thread, or NO_GPU. */
int gpu_current(void);
/* What Covey calls a device, or NO_GPU. */
int gpu_in_covey(int device);

/* These leave the thread's current device as it was. */
ncclResult_t gpu_record(int device, void *event, void *stream);
/* Makes `follower` wait for the work that `leader` has so far. */
ncclResult_t gpu_order(int device, void *leader, void *follower);
/* Names the capture that the stream is in, or gives 0. */
uint64_t gpu_capture(int device, void *stream);

#endif
