#include "nccl/gpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "nccl/error.h"

#define UNTIMED_EVENT 2

/* X(name after cu, the suffix of its symbol, parameters) */
#define DRIVER_CALLS(X)                                                                 \
    X(Init, "", (unsigned))                                                             \
    X(GetErrorString, "", (int, const char **))                                         \
    X(DeviceGetCount, "", (int *))                                                      \
    X(DevicePrimaryCtxRetain, "", (void **, int))                                       \
    X(CtxGetDevice, "", (int *))                                                        \
    X(CtxPushCurrent, "_v2", (void *))                                                  \
    X(CtxPopCurrent, "_v2", (void **))                                                  \
    X(EventCreate, "", (void **, unsigned))                                             \
    X(EventDestroy, "_v2", (void *))                                                    \
    X(EventRecordWithFlags, "", (void *, void *, unsigned))                             \
    X(StreamGetCaptureInfo, "_v2", (void *, int *, uint64_t *, void *, void *, void *)) \
    X(StreamWaitEvent, "", (void *, void *, unsigned))

#define DRIVER_FIELD(name, suffix, parameters) int(*name) parameters; /* NOLINT: no expression */
static struct {
    DRIVER_CALLS(DRIVER_FIELD)
} driver;

static int devices;

#define DRIVER(name, ...) check("cu" #name, driver.name(__VA_ARGS__))

static ncclResult_t check(const char *call, int result)
{
    const char *meaning = NULL;
    if (!result)
        return ncclSuccess;
    driver.GetErrorString(result, &meaning);
    return FAIL(ncclUnhandledCudaError, "%s failed: %s (CUDA error %d)", call,
                meaning ? meaning : "unknown", result);
}

static void load(void)
{
#define DRIVER_ROW(name, suffix, parameters) {"cu" #name suffix, (void *)&driver.name},
    static const struct {
        const char *symbol;
        void *field;
    } calls[] = {DRIVER_CALLS(DRIVER_ROW)};
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    for (size_t i = 0; i < LENGTH(calls); i++) {
        void *call = library ? dlsym(library, calls[i].symbol) : NULL;
        if (!call)
            return;
        memcpy(calls[i].field, (const void *)&call, sizeof call);
    }
    if (driver.Init(0) != 0 || driver.DeviceGetCount(&devices) != 0)
        devices = 0;
}

int gpu_count(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return devices;
}

int gpu_current(void)
{
    int device = 0;
    return !gpu_count() ? NO_GPU : driver.CtxGetDevice(&device) == 0 ? device : 0;
}

int gpu_in_covey(int device)
{
    return device == NO_GPU ? COVEY_HOST : COVEY_CUDA(device);
}

/* The context stays retained, as the runtime would keep it, since memory may live in it. */
static ncclResult_t enter(int device)
{
    void *context = NULL;
    TRY(DRIVER(DevicePrimaryCtxRetain, &context, device));
    return DRIVER(CtxPushCurrent, context);
}

static ncclResult_t leave(ncclResult_t result)
{
    void *context = NULL;
    driver.CtxPopCurrent(&context);
    return result;
}

ncclResult_t gpu_record(int device, void *event, void *stream)
{
    TRY(enter(device));
    return leave(DRIVER(EventRecordWithFlags, event, stream, 0));
}

static ncclResult_t order(void *leader, void *follower)
{
    void *event = NULL;
    TRY(DRIVER(EventCreate, &event, UNTIMED_EVENT));
    ncclResult_t result = DRIVER(EventRecordWithFlags, event, leader, 0);
    if (result == ncclSuccess)
        result = DRIVER(StreamWaitEvent, follower, event, 0);
    driver.EventDestroy(event);
    return result;
}

ncclResult_t gpu_order(int device, void *leader, void *follower)
{
    TRY(enter(device));
    return leave(order(leader, follower));
}

uint64_t gpu_capture(int device, void *stream)
{
    int state = 0;
    uint64_t id = 0;
    void *graph = NULL;
    if (enter(device) == ncclSuccess)
        leave(DRIVER(StreamGetCaptureInfo, stream, &state, &id, (void *)&graph, NULL, NULL));
    return state ? id : 0;
}
