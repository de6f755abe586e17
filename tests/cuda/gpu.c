#include "cuda/gpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

struct gpu_driver gpu;

static bool usable, standin;
static int devices;
static _Thread_local CUstream own_stream;
static _Thread_local CUstreamCaptureMode capture_mode;

#define QUOTE(name) #name
#define GPU_LOAD(name) CHECK((gpu.name = (__typeof__(name) *)dlsym(library, QUOTE(name))));

static void load(void)
{
    char name[64];
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return;
    GPU_CALLS(GPU_LOAD)
    usable = !gpu.cuInit(0) && !gpu.cuDeviceGetCount(&devices) &&
             !gpu.cuDeviceGetName(name, sizeof name, 0);
    standin = usable && strcmp(name, "stand-in") == 0;
}

void gpu_start(int ordinal)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CUcontext context;
    pthread_once(&once, load);
    if (!usable || ordinal >= devices)
        check_skip("this machine has no cuda:%d", ordinal);
    CU(cuDevicePrimaryCtxRetain, &context, ordinal);
    CU(cuCtxPushCurrent, context);
}

bool gpu_is_standin(void)
{
    return standin;
}

/* ---- Memory, which is never freed: that would wait for the streams of other ranks ---- */

/* Keeps what lasts as long as the process within sight of a leak checker. */
static void *keep(void *thing)
{
    static void *_Atomic kept[1024];
    static _Atomic size_t count;
    kept[count++ % COUNT_OF(kept)] = thing;
    return thing;
}

/* Streams that two threads first use at the same moment can end up in one hardware queue. */
CUstream gpu_stream(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    void *scratch = gpu_allocate(1);
    CUstream stream;
    CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    pthread_mutex_lock(&lock);
    gpu_fill(scratch, 0, 1, stream);
    pthread_mutex_unlock(&lock);
    return keep(stream);
}

void *gpu_allocate(size_t bytes)
{
    CUdeviceptr memory;
    CU(cuMemAlloc, &memory, bytes);
    return (void *)memory;
}

void *gpu_allocate_pinned(size_t bytes)
{
    void *memory;
    CU(cuMemHostAlloc, &memory, bytes, CU_MEMHOSTALLOC_PORTABLE);
    return memory;
}

static _Thread_local struct block {
    void *memory;
    size_t bytes;
    enum gpu_memory kind;
    bool taken;
} blocks[256];

static _Thread_local enum gpu_memory kind_in_use;

static void *allocate_block(size_t bytes)
{
    CUdeviceptr managed;
    if (kind_in_use != MANAGED)
        return kind_in_use == PINNED ? gpu_allocate_pinned(bytes) : gpu_allocate(bytes);
    CU(cuMemAllocManaged, &managed, bytes, CU_MEM_ATTACH_GLOBAL);
    return (void *)managed;
}

static void *take_block(size_t bytes)
{
    struct block *block = blocks;
    while (block->memory && (block->taken || block->kind != kind_in_use || block->bytes < bytes))
        CHECK(++block < blocks + COUNT_OF(blocks));
    if (!block->memory) {
        bytes = 2 * bytes + 65536;
        *block = (struct block){allocate_block(bytes), bytes, kind_in_use, false};
    }
    block->taken = true;
    return block->memory;
}

static void give_block(void *memory)
{
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i].taken &= blocks[i].memory != memory;
}

void gpu_drain(void *stream)
{
    CU(cuStreamSynchronize, stream);
}

void gpu_copy(void *to, const void *from, size_t bytes)
{
    if (!own_stream)
        own_stream = gpu_stream();
    CU(cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, own_stream);
    gpu_drain(own_stream);
}

struct place gpu_place(enum gpu_memory memory, CUstream stream)
{
    struct place place = host_place;
    if (memory != PAGEABLE) {
        kind_in_use = memory;
        place.allocate = take_block;
        place.release = give_block;
    }
    place.copy = memory == ON_DEVICE ? gpu_copy : place.copy;
    place.stream = stream;
    place.drain = gpu_drain;
    return place;
}

void gpu_use(enum gpu_memory memory, CUstream stream)
{
    struct place place = gpu_place(memory, stream);
    trial_use(&place);
}

uint8_t gpu_byte(const void *address)
{
    uint8_t byte = 0;
    gpu_copy(&byte, address, 1);
    return byte;
}

void gpu_fill(void *memory, int value, size_t bytes, CUstream stream)
{
    CU(cuMemsetD8Async, (CUdeviceptr)memory, (unsigned char)value, bytes, stream);
}

void sweep_small(covey_comm *comm)
{
    const size_t counts[] = {0, 1, 1031};
    sweep_counts(comm, counts, COUNT_OF(counts));
    sweep_ring(comm, 0);
    sweep_ring(comm, 1031);
}

/* ---- Streams and graphs ---- */

volatile uint32_t *gpu_gate(CUstream stream)
{
    uint32_t *gate = gpu_allocate_pinned(sizeof *gate);
    *gate = 0;
    CUstreamBatchMemOpParams wait = {.waitValue = {.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32,
                                                   .address = (CUdeviceptr)gate,
                                                   .value = 1,
                                                   .flags = CU_STREAM_WAIT_VALUE_EQ}};
    CU(cuStreamBatchMemOp, stream, 1, &wait, 0);
    return gate;
}

void gpu_open_gate(volatile uint32_t *gate)
{
    __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
}

void gpu_capture(CUstream stream)
{
    CU(cuStreamBeginCapture, stream, capture_mode);
}

CUgraphExec gpu_instantiate(CUstream stream)
{
    CUgraph graph;
    CUgraphExec instance;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    CU(cuThreadExchangeStreamCaptureMode, &mode);
    CHECK_EQUAL(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    CU(cuStreamEndCapture, stream, &graph);
    CU(cuGraphInstantiate, &instance, graph, 0);
    CU(cuGraphDestroy, graph);
    return instance;
}

/* ---- Modes ---- */

static bool is_on_cpu(const struct rank *self)
{
    const struct mode *mode = self->argument;
    return mode->on_cpu >> self->rank & 1;
}

static void take_device_of_mode(struct rank *self)
{
    const struct mode *mode = self->argument;
    int ordinal = mode->gpus ? self->rank % mode->gpus : 0;
    gpu_start(ordinal);
    /* The strictest mode would forbid other ranks' threads to allocate or synchronise meanwhile. */
    capture_mode =
        mode->threads > 1 ? CU_STREAM_CAPTURE_MODE_THREAD_LOCAL : CU_STREAM_CAPTURE_MODE_GLOBAL;
    self->config.device = is_on_cpu(self) ? COVEY_HOST : COVEY_CUDA(ordinal);
}

void mode_job(const struct mode *mode, struct job job)
{
    char env[256], path[32];
    bool apart = job_network_has_tcp() && (mode->size > 1 || job.bare);
    snprintf(env, sizeof env, "COVEY_DEBUG=info COVEY_TIMEOUT=%ds %s %s %s", SCALED(20, 100),
             mode->env, apart ? "COVEY_GPU_PATH=auto" : "", job.env ? job.env : "");
    job.size = mode->size;
    job.threads = mode->threads;
    job.env = env;
    job.argument = mode;
    job.prepare = take_device_of_mode;
    job_run(&job);
    if (mode->path) {
        snprintf(path, sizeof path, "; path %s (", apart ? "host" : mode->path);
        job_assert_logged(path, "since");
    }
}

CUstream mode_use(const struct rank *self, bool streamed)
{
    CUstream stream = streamed && !is_on_cpu(self) ? gpu_stream() : NULL;
    gpu_use(is_on_cpu(self) ? PAGEABLE : ON_DEVICE, stream);
    return stream;
}

covey_comm *mode_comm(const struct rank *self)
{
    covey_comm *comm;
    CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &comm));
    return comm;
}
