/* Devices, contexts and memory. A context is 1 + its device's ordinal. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "standin.h"

namespace
{

constexpr int DEVICES = 2, PROCESSORS = 8, HOST = -1, FIRST_BUS = 0xe0;
constexpr size_t MEMORY_BYTES = size_t{1} << 36;

struct region {
    size_t bytes;
    int device, file;
    unsigned long long serial{};
};

struct exported {
    pid_t pid;
    region what;
};

std::mutex lock;
auto &regions = *new std::map<CUdeviceptr, region>; /* threads may outlive destructors */
thread_local CUcontext contexts[16];
thread_local int depth;
thread_local CUstreamCaptureMode capture_mode;

int current()
{
    return depth ? (int)(uintptr_t)contexts[depth - 1] - 1 : HOST;
}

CUresult note(CUdeviceptr start, region what)
{
    std::lock_guard guard(lock);
    static unsigned long long serials;
    what.serial = ++serials;
    regions[start] = what;
    return depth ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

region forget(CUdeviceptr start)
{
    std::lock_guard guard(lock);
    return regions.extract(start).mapped();
}

/* The caller has the lock. */
auto find(CUdeviceptr address)
{
    auto found = regions.upper_bound(address);
    bool misses = found == regions.begin() || address - (--found)->first >= found->second.bytes;
    return misses ? regions.end() : found;
}

CUresult map(CUdeviceptr *out, region what)
{
    int flags = what.file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void *memory = mmap(nullptr, what.bytes, PROT_READ | PROT_WRITE, flags, what.file, 0);
    if (memory == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *out = (CUdeviceptr)memory;
    return note(*out, what);
}

/* Like the real ones, these wait for the whole device. */
CUresult unmap(CUdeviceptr start)
{
    standin::drain_all();
    region what = forget(start);
    munmap((void *)start, what.bytes);
    if (what.file >= 0)
        close(what.file);
    return CUDA_SUCCESS;
}

} // namespace

CUresult cuInit(unsigned)
{
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char **out)
{
    *out = "the stand-in refuses";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *out)
{
    *out = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *out, int bytes, CUdevice)
{
    snprintf(out, (size_t)bytes, "stand-in");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *out, CUdevice device)
{
    *out = CUuuid{{(char)(device + 1)}};
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *out, CUdevice_attribute attribute, CUdevice device)
{
    if (attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) {
        *out = FIRST_BUS + device;
        return CUDA_SUCCESS;
    }
    *out = attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
               ? PROCESSORS
               : attribute == CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice device)
{
    *out = (CUcontext)(uintptr_t)(device + 1);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice)
{
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    contexts[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *out)
{
    *out = contexts[--depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *out)
{
    *out = depth ? contexts[depth - 1] : nullptr;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *out)
{
    *out = current();
    return depth ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxEnablePeerAccess(CUcontext, unsigned)
{
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    std::swap(*mode, capture_mode);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *out, const void *image)
{
    *out = (CUmodule)image;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule)
{
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *out, CUmodule, const char *name)
{
    *out = (CUfunction)standin::kernel_named(name);
    return *out ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **answers,
                                CUdeviceptr address)
{
    std::lock_guard guard(lock);
    auto found = find(address);
    if (found == regions.end())
        return CUDA_SUCCESS;
    int device = found->second.device;
    for (unsigned i = 0; i < count; i++)
        if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *(unsigned *)answers[i] = device == HOST ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
            *(int *)answers[i] = device;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
            *(CUdeviceptr *)answers[i] = address;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_BUFFER_ID)
            *(unsigned long long *)answers[i] = found->second.serial;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *bytes, CUdeviceptr address)
{
    std::lock_guard guard(lock);
    auto found = find(address);
    if (found == regions.end())
        return CUDA_ERROR_NOT_FOUND;
    *base = found->first;
    *bytes = found->second.bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *out, size_t bytes)
{
    int file = memfd_create("stand-in", MFD_CLOEXEC);
    if (file < 0 || bytes > MEMORY_BYTES || ftruncate(file, (off_t)bytes)) {
        close(file);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    return map(out, {bytes, current(), file});
}

CUresult cuMemFree(CUdeviceptr memory)
{
    return unmap(memory);
}

/* Covey drains the stream before it frees. */
CUresult cuMemAllocAsync(CUdeviceptr *out, size_t bytes, CUstream)
{
    *out = (CUdeviceptr) new char[bytes];
    return note(*out, {bytes, current(), -1});
}

CUresult cuMemFreeAsync(CUdeviceptr memory, CUstream)
{
    forget(memory);
    delete[](char *) memory;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **out, size_t bytes, unsigned)
{
    return map((CUdeviceptr *)out, {bytes, HOST, -1});
}

/* It passes for plain device memory. */
CUresult cuMemAllocManaged(CUdeviceptr *out, size_t bytes, unsigned)
{
    return map(out, {bytes, current(), -1});
}

CUresult cuMemHostRegister(void *memory, size_t bytes, unsigned)
{
    return note((CUdeviceptr)memory, {bytes, HOST, -1});
}

CUresult cuMemHostUnregister(void *memory)
{
    standin::drain_all();
    forget((CUdeviceptr)memory);
    return CUDA_SUCCESS;
}

/* Counts only what this process has allocated or imported. */
CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    std::lock_guard guard(lock);
    *free = *total = MEMORY_BYTES;
    for (const auto &[start, what] : regions)
        *free -= what.device == HOST ? 0 : what.bytes;
    return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *out, CUdeviceptr memory)
{
    std::lock_guard guard(lock);
    exported handle = {getpid(), regions.at(memory)};
    memcpy(out, &handle, sizeof handle);
    return handle.what.file < 0 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

/* STANDIN_NO_IPC plays a sandbox that forbids it. */
CUresult cuIpcOpenMemHandle(CUdeviceptr *out, CUipcMemHandle opaque, unsigned)
{
    exported handle;
    memcpy((void *)&handle, &opaque, sizeof handle);
    auto path = "/proc/" + std::to_string(handle.pid) + "/fd/" + std::to_string(handle.what.file);
    if (handle.pid == getpid() || getenv("STANDIN_NO_IPC") ||
        (handle.what.file = open(path.c_str(), O_RDWR | O_CLOEXEC)) < 0)
        return CUDA_ERROR_INVALID_HANDLE;
    return map(out, handle.what);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr memory)
{
    return unmap(memory);
}
