#include "strict/gpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

#include "device/cuda/driver.h"
#include "strict/faults.h"
#include "strict/rule.h"

#define GPUS 64
#define STREAMS 32
#define PATIENCE (20 * MILLISECOND)

#define CUDA(name, ...) require_success("cu" #name, cuda.name(__VA_ARGS__))

/* Kept until the process ends, since the client's memory would go with the context. */
struct gpu {
    void *context, *event;
    void *streams[STREAMS];
    int turn;
};

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER, copying = PTHREAD_MUTEX_INITIALIZER;
static struct driver cuda;
static struct gpu gpus[GPUS];

static void require_success(const char *call, int result)
{
    REQUIRE(result == 0, "%s fails with CUDA error %d", call, result);
}

static bool find_driver(void)
{
    static void *library;
    pthread_mutex_lock(&loading);
    if (!library && (library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD))) {
#define FIND(name, suffix, parameters) cuda.name = dlsym(library, "cu" #name suffix);
        DRIVER_CALLS(FIND)
#undef FIND
    }
    bool found = library;
    pthread_mutex_unlock(&loading);
    return found;
}

struct gpu_memory gpu_memory_at(const void *address)
{
    static const int questions[] = {CUDA_POINTER_TYPE, CUDA_POINTER_ORDINAL,
                                    CUDA_POINTER_BUFFER_ID};
    struct gpu_memory found = {0};
    unsigned type = 0;
    void *answers[] = {&type, &found.device, &found.id};
    if (!find_driver() || cuda.PointerGetAttributes(LENGTH(answers), questions, answers, address) ||
        type != CUDA_TYPE_DEVICE)
        return (struct gpu_memory){.device = NO_GPU};
    return found;
}

static bool is_moving(struct gpu *gpu, void *stream)
{
    uint64_t deadline = faults_now() + PATIENCE;
    CUDA(EventRecordWithFlags, gpu->event, stream, 0);
    while (cuda.EventQuery(gpu->event) == CUDA_NOT_READY) {
        if (faults_now() > deadline)
            return false;
        sched_yield();
    }
    return true;
}

/* A NIC waits for no stream. But ours may share a hardware queue with one of the client's that
 * waits for this very copy, and then another is tried. */
static void *moving_stream(struct gpu *gpu)
{
    for (;; gpu->turn = (gpu->turn + 1) % STREAMS) {
        void **stream = &gpu->streams[gpu->turn];
        if (!*stream)
            CUDA(StreamCreate, stream, CUDA_STREAM_NON_BLOCKING);
        if (is_moving(gpu, *stream))
            return *stream;
    }
}

static void copy_within(struct gpu *gpu, void *to, const void *from, size_t size)
{
    if (!gpu->event)
        CUDA(EventCreate, &gpu->event, CUDA_EVENT_UNTIMED);
    void *stream = moving_stream(gpu);
    CUDA(MemcpyAsync, to, from, size, stream);
    CUDA(StreamSynchronize, stream);
}

void gpu_copy(int device, void *to, const void *from, size_t size)
{
    REQUIRE(device >= 0 && device < GPUS && find_driver(), "there is no GPU %d", device);
    struct gpu *gpu = &gpus[device];
    int mode = CUDA_CAPTURE_RELAXED; /* the client may be capturing a graph */
    void *popped;
    pthread_mutex_lock(&copying);
    CUDA(ThreadExchangeStreamCaptureMode, &mode);
    if (!gpu->context)
        CUDA(DevicePrimaryCtxRetain, &gpu->context, device);
    CUDA(CtxPushCurrent, gpu->context);
    copy_within(gpu, to, from, size);
    CUDA(CtxPopCurrent, &popped);
    CUDA(ThreadExchangeStreamCaptureMode, &mode);
    pthread_mutex_unlock(&copying);
}
