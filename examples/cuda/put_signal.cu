/* Passes vectors round a ring from inside a kernel, first plainly and then from a graph.
 *
 *     covey run -n 2 build/bin/cuda_put_signal
 *
 * In a step, each rank puts its vector into the next one's window, and takes the previous one's for
 * its own, plus one. Each block does that for a piece of the vector, with a signal of its own. */
#include <covey_device.cuh>
#include <err.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

enum { BLOCKS = 16, PIECE = 4096, COUNT = BLOCKS * PIECE, STEPS = 10 };

static void check(covey_status status)
{
    if (status != COVEY_OK)
        errx(EXIT_FAILURE, "%s", covey_last_error());
}

static void check(cudaError_t error)
{
    if (error != cudaSuccess)
        errx(EXIT_FAILURE, "%s", cudaGetErrorString(error));
}

/* A call that fails here has failed the communicator, so the host will hear of it. */
static __global__ void pass_on(const covey_device_window *window, int *vector)
{
    int first = blockIdx.x * PIECE, next = (window->rank + 1) % window->ranks;
    if (covey_device_put_signal<COVEY_BLOCK>(window, vector + first, PIECE * sizeof(int), next,
                                             first * sizeof(int), blockIdx.x) ||
        covey_device_take_signal<COVEY_BLOCK>(window, blockIdx.x, 1))
        return;
    const int *arrived = (const int *)covey_device_pointer(window, window->rank);
    for (int i = first + threadIdx.x; i < first + PIECE; i += blockDim.x)
        vector[i] = arrived[i] + 1;
}

/* The barrier keeps the next step's put from overwriting what a slow rank still reads. */
static void step(covey_window *window, int *vector, cudaStream_t stream)
{
    const covey_device_window *handle;
    covey_opts opts = COVEY_OPTS_INIT;
    opts.stream = stream;
    check(covey_window_device(window, &handle));
    pass_on<<<BLOCKS, 256, 0, stream>>>(handle, vector);
    check(covey_window_barrier(window, &opts));
}

static void replay_steps(covey_window *window, int *vector, cudaStream_t stream)
{
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    step(window, vector, stream);
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiateWithFlags(&instance, graph, 0));
    for (int i = 0; i < STEPS; i++)
        check(cudaGraphLaunch(instance, stream));
    check(cudaGraphExecDestroy(instance));
    check(cudaGraphDestroy(graph));
}

static std::vector<int> expected(covey_comm *comm, int steps)
{
    int size = covey_size(comm), origin = (covey_rank(comm) + size - steps % size) % size;
    std::vector<int> vector(COUNT);
    for (int i = 0; i < COUNT; i++)
        vector[i] = origin * COUNT + i + steps;
    return vector;
}

static void report(covey_comm *comm, const int *vector, cudaStream_t stream, int steps,
                   const char *how)
{
    std::vector<int> got(COUNT);
    check(cudaMemcpyAsync(got.data(), vector, COUNT * sizeof(int), cudaMemcpyDefault, stream));
    check(cudaStreamSynchronize(stream));
    check(covey_comm_status(comm));
    if (got != expected(comm, steps))
        errx(EXIT_FAILURE, "rank %d has the wrong vector after the steps %s", covey_rank(comm),
             how);
    printf("rank %d: %d steps %s gave the right vector\n", covey_rank(comm), STEPS, how);
}

int main()
{
    int gpus, *vector;
    const char *local_rank = getenv("LOCAL_RANK");
    check(cudaGetDeviceCount(&gpus));
    int gpu = local_rank ? atoi(local_rank) % gpus : 0;
    check(cudaSetDevice(gpu));

    covey_comm *comm;
    covey_window *window;
    covey_config config = COVEY_CONFIG_INIT;
    config.device = COVEY_CUDA(gpu);
    check(covey_comm_from_env(&config, &comm));
    check(covey_window_alloc(comm, COUNT * sizeof(int), &window));

    cudaStream_t stream;
    check(cudaStreamCreate(&stream));
    check(cudaMalloc(&vector, COUNT * sizeof(int)));
    check(cudaMemcpy(vector, expected(comm, 0).data(), COUNT * sizeof(int), cudaMemcpyDefault));

    for (int i = 0; i < STEPS; i++)
        step(window, vector, stream);
    report(comm, vector, stream, STEPS, "on a stream");
    replay_steps(window, vector, stream);
    report(comm, vector, stream, 2 * STEPS, "from a graph");

    check(covey_window_free(window));
    check(covey_comm_destroy(comm));
}
