/* What the CUDA tests share: the driver, as an application would use it beside Covey; places for
 * trials; and the ways in which ranks can share a GPU. All but MODE_JOB is for code on a rank. */
#ifndef CUDA_GPU_H
#define CUDA_GPU_H

#include <cuda.h>

#include "support/sweep.h"

/* clang-format off */
#define GPU_CALLS(X)                                                                               \
    X(cuInit) X(cuDeviceGetCount) X(cuDeviceGetName) X(cuDevicePrimaryCtxRetain)                   \
    X(cuCtxPushCurrent) X(cuThreadExchangeStreamCaptureMode) X(cuMemAlloc) X(cuMemHostAlloc)       \
    X(cuMemGetInfo) X(cuMemcpyAsync) X(cuMemsetD8Async) X(cuStreamCreate) X(cuStreamSynchronize)   \
    X(cuStreamBatchMemOp) X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuGraphInstantiate)      \
    X(cuGraphLaunch) X(cuGraphDestroy) X(cuGraphExecDestroy) X(cuMemAllocManaged) X(cuMemFree)     \
    X(cuCtxGetCurrent) X(cuPointerGetAttributes) X(cuEventCreate) X(cuEventQuery) X(cuEventDestroy)\
    X(cuModuleLoadData) X(cuModuleGetFunction) X(cuLaunchKernel) X(cuMemAllocAsync)                \
    X(cuMemFreeAsync)
/* clang-format on */

extern struct gpu_driver {
#define GPU_FIELD(name) __typeof__(name) *name;
    GPU_CALLS(GPU_FIELD)
} gpu;

#define CU(name, ...) CHECK_EQUAL(gpu.name(__VA_ARGS__), CUDA_SUCCESS)

/* Makes the device current on this thread, or skips the test if there is no such device. */
void gpu_start(int ordinal);
bool gpu_is_standin(void);

/* These last as long as the process. */
CUstream gpu_stream(void);
void *gpu_allocate(size_t bytes);
void *gpu_allocate_pinned(size_t bytes);

/* Either way, and done when it returns. */
void gpu_copy(void *to, const void *from, size_t bytes);
uint8_t gpu_byte(const void *address);

void gpu_fill(void *memory, int value, size_t bytes, CUstream stream);
void gpu_drain(void *stream);

/* Buffers for this thread's trials from now on. `stream` may be NULL. */
enum gpu_memory { ON_DEVICE, PINNED, PAGEABLE, MANAGED, GPU_MEMORIES };
struct place gpu_place(enum gpu_memory memory, CUstream stream);
void gpu_use(enum gpu_memory memory, CUstream stream);

/* Every operation at a few small counts, 0 among them. */
void sweep_small(covey_comm *comm);

/* Holds a stream back until the word is set to 1. */
volatile uint32_t *gpu_gate(CUstream stream);
void gpu_open_gate(volatile uint32_t *gate);

void gpu_capture(CUstream stream);
CUgraphExec gpu_instantiate(CUstream stream);

/* How ranks are spread, and the path that the library must then log. */
struct mode {
    int size, threads;
    const char *path, *env;
    uint64_t on_cpu; /* a bit for each rank whose device is COVEY_HOST */
    int gpus;        /* ranks go round this many; 0 means 1 */
};

#define MODE(...) (&(const struct mode){__VA_ARGS__})
#define PROCESSES(n) MODE(n, 1, "turns", "")
#define THREADS(n) MODE(n, n, "meet", "")
/* Ranks of one process whose streams wait for each other need a hardware queue for each stream. */
#define MANY_QUEUES " CUDA_DEVICE_MAX_CONNECTIONS=32"
#define PEER_THREADS(n) MODE(n, n, "peer", "COVEY_GPU_PATH=peer" MANY_QUEUES)
#define PEER_PROCESSES(n) MODE(n, 1, "peer", "COVEY_GPU_PATH=peer")
#define WITH_A_CPU(n) MODE(n, 1, "host", "", .on_cpu = 1)

/* Runs `body` on each rank, with its device current, and checks that the mode's path was taken.
 * Ranks that TEST_NETWORK keeps apart must take the `host` path instead. */
#define MODE_JOB(mode, ...) mode_job(mode, (struct job){__VA_ARGS__})
void mode_job(const struct mode *mode, struct job job);

/* Only where ranks share memory: a job that would repeat its neighbour over TCP, and a line that
 * only the mode's own path logs. */
#define SHM_JOB(...) (job_network_has_tcp() ? (void)0 : MODE_JOB(__VA_ARGS__))
#define SHM_LOGGED(...) (job_network_has_tcp() ? (void)0 : job_assert_logged(__VA_ARGS__))

/* For such a body: device memory, and a new stream if `streamed`. A rank on a CPU gets neither. */
CUstream mode_use(const struct rank *self, bool streamed);

/* A new communicator of the same ranks. */
covey_comm *mode_comm(const struct rank *self);

#endif
