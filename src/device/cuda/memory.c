#include <pthread.h>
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
    if (managed || type == CUDA_TYPE_DEVICE) /* managed memory may belong to no GPU in particular */
        return (struct location){managed ? MEMORY_MANAGED : MEMORY_DEVICE,
                                 ordinal < 0 ? 0 : ordinal};
    bool pinned = type == CUDA_TYPE_HOST && on_device == address;
    return (struct location){pinned ? MEMORY_PINNED : MEMORY_PAGEABLE, NO_DEVICE};
}

covey_status device_allocation_at(const void *address, struct allocation *out)
{
    void *answer = &out->serial;
    TRY(DRIVER(MemGetAddressRange, &out->base, &out->bytes, address));
    return DRIVER(PointerGetAttributes, 1, &(int){CUDA_POINTER_BUFFER_ID}, &answer, address);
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

static covey_status pin(void *mapping, size_t bytes, void **out)
{
    if (mapping == MAP_FAILED)
        return error_system("cannot map memory for the GPU");
    madvise(mapping, bytes, MADV_DONTFORK);
    covey_status status = DRIVER(MemHostRegister, mapping, bytes, CUDA_PORTABLE_AND_MAPPED);
    if (status == COVEY_OK)
        *out = mapping;
    else
        munmap(mapping, bytes);
    return status;
}

covey_status device_pin_new(size_t bytes, void **out)
{
    return pin(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), bytes,
               out);
}

covey_status device_pin_view(void *shared, size_t bytes, void **out)
{
    return pin(mremap(shared, 0, bytes, MREMAP_MAYMOVE), bytes, out);
}

void device_unpin(void *memory, size_t bytes)
{
    driver.MemHostUnregister(memory);
    munmap(memory, bytes);
}

covey_status device_export(void *memory, struct device_handle *out)
{
    return DRIVER(IpcGetMemHandle, out, memory);
}

/* The driver counts the imports of one handle, but can refuse two that come at the same moment. */
covey_status device_import(const struct device_handle *handle, void **out)
{
    static pthread_mutex_t importing = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&importing);
    covey_status status = DRIVER(IpcOpenMemHandle, out, *handle, CUDA_IMPORT_ENABLES_PEER);
    pthread_mutex_unlock(&importing);
    return status;
}

void device_unimport(void *memory)
{
    driver.IpcCloseMemHandle(memory);
}
