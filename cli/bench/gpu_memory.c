#include "base/error.h"
#include "base/gpu.h"
#include "bench/memory.h"
#include "device/device.h"

static struct memory gpu_memory;

/* The driver refuses what does not fit, where the host would promise it and kill a rank later. */
static size_t gpu_capacity(void)
{
    return SIZE_MAX;
}

static void gpu_release(void *buffer)
{
    if (buffer)
        device_free(buffer);
}

static covey_status gpu_drain(void)
{
    return device_stream_drain(gpu_memory.stream);
}

static covey_status gpu_copy(void *to, const void *from, size_t bytes)
{
    TRY(device_copy(gpu_memory.stream, to, from, bytes));
    return gpu_drain();
}

covey_status gpu_memory_open(int device, const struct memory **out)
{
    struct device *gpu;
    TRY(device_open(gpu_ordinal(device), &gpu));
    device_enter(gpu);
    gpu_memory = (struct memory){
        .name = GPU_WORD,
        .capacity = gpu_capacity,
        .allocate = device_allocate,
        .release = gpu_release,
        .copy = gpu_copy,
        .drain = gpu_drain,
    };
    TRY(device_stream_make(&gpu_memory.stream));
    *out = &gpu_memory;
    return COVEY_OK;
}
