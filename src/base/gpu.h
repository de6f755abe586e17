/* How GPUs are named and numbered. A build serves one vendor, whose folder under device/ has the
 * constants. */
#ifndef BASE_GPU_H
#define BASE_GPU_H

#include <stdbool.h>

#include "covey.h"
#include GPU_VENDOR_HEADER

#define GPU_LAST_ORDINAL 255

/* A `device` is what covey_config has. */
static inline int gpu_device(int ordinal)
{
    return GPU_MACRO(ordinal);
}

static inline int gpu_ordinal(int device)
{
    return device - gpu_device(0);
}

static inline bool device_is_gpu(int device)
{
    return device >= gpu_device(0) && device <= gpu_device(GPU_LAST_ORDINAL);
}

#endif
