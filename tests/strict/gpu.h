/* The CUDA driver, found at run time. It is the only way in which the strict fabric touches a GPU's
 * memory. Any thread may call, and its current context stays what it was.
 */
#ifndef STRICT_GPU_H
#define STRICT_GPU_H

#include "base/common.h"

#define NO_GPU (-1)

struct gpu_memory {
    int device;  /* or NO_GPU */
    uint64_t id; /* tells it from a later one at the same address */
};

/* A process that has not loaded the driver has no memory on a GPU, so this never loads it. */
struct gpu_memory gpu_memory_at(const void *address);

/* In either direction. The bytes are in place when it returns. */
void gpu_copy(int device, void *to, const void *from, size_t size);

#endif
