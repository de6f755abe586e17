/* The part of the CUDA driver's binary interface that Covey uses, found at run time. Declaring it
 * here lets the host code build without a toolkit. Handles and device addresses are pointers. */
#ifndef DEVICE_CUDA_DRIVER_H
#define DEVICE_CUDA_DRIVER_H

#include "device/device.h"

enum {
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_NO_DEVICE = 100,
    CUDA_NO_BINARY = 209,
    CUDA_NOT_READY = 600,
    CUDA_PEER_ALREADY_ENABLED = 704,
    CUDA_NOT_SUPPORTED = 801,
};

enum { CUDA_PROCESSORS = 16, CUDA_HOST_POINTERS_WORK = 91 };
enum { CUDA_PCI_BUS = 33, CUDA_PCI_SLOT = 34, CUDA_PCI_DOMAIN = 50 };
enum { CUDA_POINTER_TYPE = 2, CUDA_POINTER_ON_DEVICE = 3, CUDA_POINTER_MANAGED = 8 };
enum {
    CUDA_POINTER_BUFFER_ID = 7,
    CUDA_POINTER_ORDINAL = 9,
    CUDA_TYPE_HOST = 1,
    CUDA_TYPE_DEVICE = 2
};
enum { CUDA_PORTABLE_AND_MAPPED = 3, CUDA_IMPORT_ENABLES_PEER = 1 };
enum { CUDA_STREAM_NON_BLOCKING = 1, CUDA_EVENT_UNTIMED = 2, CUDA_EVENT_EXTERNAL = 1 };
enum { CUDA_CAPTURE_RELAXED = 2, CUDA_OBJECT_NO_SYNC = 1, CUDA_OBJECT_MOVE = 1 };
enum { CUDA_WAIT_32 = 1, CUDA_WRITE_32 = 2, CUDA_WRITE_64 = 5, CUDA_WAIT_EQUAL = 1 };

struct cuda_memory_op {
    int operation;
    void *address;
    uint64_t value;
    unsigned flags;
    uint64_t reserved[2];
};

/* X(name after cu, the suffix of its symbol, parameters) */
#define DRIVER_CALLS(X)                                                                      \
    X(Init, "", (unsigned))                                                                  \
    X(GetErrorString, "", (int, const char **))                                              \
    X(DeviceGetCount, "", (int *))                                                           \
    X(DeviceGetName, "", (char *, int, int))                                                 \
    X(DeviceGetUuid, "_v2", (struct device_id *, int))                                       \
    X(DeviceGetAttribute, "", (int *, int, int))                                             \
    X(DevicePrimaryCtxRetain, "", (void **, int))                                            \
    X(DevicePrimaryCtxRelease, "_v2", (int))                                                 \
    X(CtxPushCurrent, "_v2", (void *))                                                       \
    X(CtxPopCurrent, "_v2", (void **))                                                       \
    X(CtxGetCurrent, "", (void **))                                                          \
    X(CtxGetDevice, "", (int *))                                                             \
    X(CtxEnablePeerAccess, "", (void *, unsigned))                                           \
    X(ThreadExchangeStreamCaptureMode, "", (int *))                                          \
    X(ModuleLoadData, "", (void **, const void *))                                           \
    X(ModuleUnload, "", (void *))                                                            \
    X(ModuleGetFunction, "", (void **, void *, const char *))                                \
    X(PointerGetAttributes, "", (unsigned, const int *, void **, const void *))              \
    X(MemAlloc, "_v2", (void **, size_t))                                                    \
    X(MemFree, "_v2", (void *))                                                              \
    X(MemGetAddressRange, "_v2", (void **, size_t *, const void *))                          \
    X(MemAllocAsync, "", (void **, size_t, void *))                                          \
    X(MemFreeAsync, "", (void *, void *))                                                    \
    X(MemHostRegister, "_v2", (void *, size_t, unsigned))                                    \
    X(MemHostUnregister, "", (void *))                                                       \
    X(MemcpyAsync, "", (void *, const void *, size_t, void *))                               \
    X(MemsetD8Async, "", (void *, unsigned char, size_t, void *))                            \
    X(IpcGetMemHandle, "", (struct device_handle *, void *))                                 \
    X(IpcOpenMemHandle, "_v2", (void **, struct device_handle, unsigned))                    \
    X(IpcCloseMemHandle, "", (void *))                                                       \
    X(StreamCreate, "", (void **, unsigned))                                                 \
    X(StreamDestroy, "_v2", (void *))                                                        \
    X(StreamSynchronize, "", (void *))                                                       \
    X(StreamWaitEvent, "", (void *, void *, unsigned))                                       \
    X(StreamBatchMemOp, "_v2", (void *, unsigned, struct cuda_memory_op *, unsigned))        \
    X(StreamGetCaptureInfo, "_v2", (void *, int *, uint64_t *, void **, void *, size_t *))   \
    X(EventCreate, "", (void **, unsigned))                                                  \
    X(EventDestroy, "_v2", (void *))                                                         \
    X(EventQuery, "", (void *))                                                              \
    X(EventRecordWithFlags, "", (void *, void *, unsigned))                                  \
    X(UserObjectCreate, "", (void **, void *, void (*)(void *), unsigned, unsigned))         \
    X(UserObjectRelease, "", (void *, unsigned))                                             \
    X(GraphRetainUserObject, "", (void *, void *, unsigned, unsigned))                       \
    X(LaunchKernel, "",                                                                      \
      (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, \
       void **, void **))

extern struct driver {
#define DRIVER_FIELD(name, suffix, parameters) int(*name) parameters;
    DRIVER_CALLS(DRIVER_FIELD)
#undef DRIVER_FIELD
} driver;

/* Fills in `driver`, once. It initialises nothing. */
covey_status driver_load(void);
/* Whether it has been filled in. */
bool driver_ready(void);

/* Describes a call's failure. */
covey_status driver_error(const char *call, int result);

static inline covey_status driver_check(const char *call, int result)
{
    return UNLIKELY(result) ? driver_error(call, result) : COVEY_OK;
}

#define DRIVER(name, ...) driver_check("cu" #name, driver.name(__VA_ARGS__))

struct cuda_device {
    struct device facts;
    _Atomic int users;
    void *context, *module, *run, *run_narrow, *snippet, *errand, *chore, *boxes, *scan;
};

static inline const struct cuda_device *cuda_device(const struct device *device)
{
    return CONTAINER(device, struct cuda_device, facts);
}

#endif
