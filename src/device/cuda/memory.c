#include <sys/mman.h>

#include "base/error.h"
#include "device/cuda/driver.h"

struct location device_locate(const void *address)
{
    static const int questions[] = {CUDA_POINTER_TYPE, CUDA_POINTER_MANAGED, CUDA_POINTER_ORDINAL,
                                    CUDA_POINTER_ON_DEVICE};
    unsigned type = 0, managed = 0;
    int ordinal = NO_DEVICE;
    void *on_device = NULL, *answers[] = {&type, &managed, &ordinal, &on_device};
    if (!address || !driver_ready() ||
        driver.PointerGetAttributes(LENGTH(questions), questions, answers, address))
        return (struct location){MEMORY_PAGEABLE, NO_DEVICE};
    if (managed || type == CUDA_TYPE_DEVICE)
        return (struct location){managed ? MEMORY_MANAGED : MEMORY_DEVICE, ordinal};
    bool pinned = type == CUDA_TYPE_HOST && on_device == address;
    return (struct location){pinned ? MEMORY_PINNED : MEMORY_PAGEABLE, NO_DEVICE};
}

covey_status device_allocate(size_t bytes, void **out)
{
    return DRIVER(MemAlloc, out, bytes);
}

void device_free(void *memory)
{
    driver.MemFree(memory);
}

covey_status device_borrow(void *stream, size_t bytes, void **out)
{
    return DRIVER(MemAllocAsync, out, bytes, stream);
}

void device_return(void *stream, void *memory)
{
    driver.MemFreeAsync(memory, stream);
}

covey_status device_allocate_pinned(size_t bytes, void **out)
{
    return DRIVER(MemHostAlloc, out, bytes, CUDA_PORTABLE_AND_MAPPED);
}

void device_free_pinned(void *memory)
{
    driver.MemFreeHost(memory);
}

covey_status device_view(void *shared, size_t bytes, void **out)
{
    void *view = mremap(shared, 0, bytes, MREMAP_MAYMOVE);
    if (view == MAP_FAILED)
        return error_system("cannot map shared memory for the GPU");
    covey_status status = DRIVER(MemHostRegister, view, bytes, CUDA_PORTABLE_AND_MAPPED);
    if (status == COVEY_OK)
        *out = view;
    else
        munmap(view, bytes);
    return status;
}

void device_unview(void *view, size_t bytes)
{
    driver.MemHostUnregister(view);
    munmap(view, bytes);
}

covey_status device_export(void *memory, struct device_handle *out)
{
    return DRIVER(IpcGetMemHandle, out, memory);
}

covey_status device_import(const struct device_handle *handle, void **out)
{
    return DRIVER(IpcOpenMemHandle, out, *handle, CUDA_IMPORT_ENABLES_PEER);
}

void device_unimport(void *memory)
{
    driver.IpcCloseMemHandle(memory);
}
