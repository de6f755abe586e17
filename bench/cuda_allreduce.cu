/* Times float32 sum allreduces of cudaMalloc memory between ranks that share GPU 0.
 *
 *     cuda_allreduce processes|threads RANKS [stream|graph|blocking|bare|window]
 *
 * Each rank runs a tiny kernel of its own before each allreduce, as a training step would; `bare`
 * is `blocking` without that, and `window` is `stream` and then the same on a window of those
 * buffers. A figure is the median, over rounds, of a round's wall time per call, up to when the
 * stream has drained.
 */
#include <covey.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "cuda_ranks.cuh"

static const size_t SIZES[] = {1 << 10, 1 << 20, 16 << 20, 256 << 20};
static const int ROUNDS = 9;

/* Small whole numbers, so that every sum is exact. */
static __device__ float term(size_t i, int rank)
{
    return (float)((i * 2654435761U >> 7) % 1000 + rank);
}

static __global__ void fill(float *input, size_t count, int rank)
{
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        input[i] = term(i, rank);
}

static __global__ void compare(const float *output, size_t count, int ranks,
                               const volatile uint32_t *status, int *wrong)
{
    if (blockIdx.x == 0 && *status != COVEY_OK)
        *wrong = 1;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        if (output[i] != ranks * term(i, 0) + ranks * (ranks - 1) / 2)
            *wrong = 1;
}

struct bench {
    std::string manner;
    int rank, ranks;
    covey_comm *comm;
    cudaStream_t stream;
    float *input, *output;
    int *wrong;
    covey_window *window; /* of both buffers, or NULL */

    void issue(size_t count, int calls) const
    {
        covey_opts opts = COVEY_OPTS_INIT;
        opts.stream = manner == "blocking" || manner == "bare" ? nullptr : stream;
        opts.window = window;
        for (int i = 0; i < calls; i++) {
            if (manner != "bare")
                fill<<<1, 32, 0, (cudaStream_t)opts.stream>>>(input, 32, rank);
            check(covey_allreduce(comm, input, output, count, COVEY_FLOAT32, COVEY_SUM, &opts));
        }
    }

    cudaGraphExec_t capture(size_t count, int calls) const
    {
        cudaGraph_t graph;
        cudaGraphExec_t instance;
        check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
        issue(count, calls);
        check(cudaStreamEndCapture(stream, &graph));
        check(cudaGraphInstantiate(&instance, graph));
        check(cudaGraphDestroy(graph));
        return instance;
    }

    void verify(size_t count) const
    {
        const volatile uint32_t *status;
        check(covey_comm_status_word(comm, &status));
        compare<<<256, 256, 0, stream>>>(output, count, ranks, status, wrong);
        check(cudaStreamSynchronize(stream));
        check(covey_comm_status(comm));
        check(!*wrong, "a result is wrong");
    }

    /* In microseconds, sorted. The first round is only a warm-up. */
    std::vector<double> time(size_t count) const
    {
        int calls = count > 1 << 20 ? 20 : 100;
        cudaGraphExec_t graph = manner == "graph" ? capture(count, calls) : nullptr;
        std::vector<double> times;
        for (int round = 0; round <= ROUNDS; round++) {
            check(cudaMemsetAsync(output, 0xff, count * sizeof(float), stream));
            check(cudaStreamSynchronize(stream));
            check(covey_barrier(comm, nullptr));
            auto start = std::chrono::steady_clock::now();
            graph ? check(cudaGraphLaunch(graph, stream)) : issue(count, calls);
            check(cudaStreamSynchronize(stream));
            std::chrono::duration<double, std::micro> took =
                std::chrono::steady_clock::now() - start;
            if (round > 0)
                times.push_back(took.count() / calls);
            check(covey_barrier(comm, nullptr));
            verify(count);
        }
        if (graph)
            check(cudaGraphExecDestroy(graph));
        std::sort(times.begin(), times.end());
        return times;
    }
};

/* Of the whole GPU, once all ranks have come here. */
static double free_mib(covey_comm *host)
{
    size_t free, total;
    check(covey_barrier(host, nullptr));
    check(cudaMemGetInfo(&free, &total));
    check(covey_barrier(host, nullptr));
    return (double)free / (1 << 20);
}

static void report(const bench &b, size_t bytes)
{
    std::vector<double> times = b.time(bytes / sizeof(float));
    if (b.rank == 0)
        printf("%10zu B %10.1f us  (%.1f to %.1f)%s\n", bytes, times[ROUNDS / 2], times.front(),
               times.back(), b.window ? " on a window" : "");
}

static void run_rank(const covey_id &id, int rank, int ranks, const std::string &manner)
{
    bench b = {manner, rank, ranks};
    size_t most = *std::max_element(std::begin(SIZES), std::end(SIZES));
    check(cudaStreamCreateWithFlags(&b.stream, cudaStreamNonBlocking));
    check(cudaMalloc(&b.input, 2 * most));
    b.output = b.input + most / sizeof(float);
    check(cudaMallocHost(&b.wrong, sizeof *b.wrong));
    *b.wrong = 0;
    fill<<<256, 256, 0, b.stream>>>(b.input, most / sizeof(float), rank);
    check(cudaStreamSynchronize(b.stream));

    covey_comm *host;
    covey_config config = COVEY_CONFIG_INIT;
    config.device = COVEY_HOST;
    check(covey_comm_from_id(&id, rank, ranks, &config, &host));
    double before = free_mib(host);
    config.device = COVEY_CUDA(0);
    check(covey_comm_split(host, 0, 0, &config, &b.comm));
    double idle = free_mib(host);
    bench windowed = b;
    if (manner == "window")
        check(covey_window_register(b.comm, b.input, 2 * most, &windowed.window));
    for (size_t bytes : SIZES) {
        report(b, bytes);
        if (windowed.window)
            report(windowed, bytes);
    }
    double after = free_mib(host);
    check(covey_window_free(windowed.window));
    if (rank == 0)
        printf("GPU memory per rank: %.0f MiB idle, %.0f MiB in the end\n", (before - idle) / ranks,
               (before - after) / ranks);
    check(covey_comm_destroy(b.comm));
    check(covey_comm_destroy(host));
}

int main(int argc, char **argv)
{
    std::string kind = argc > 1 ? argv[1] : "", manner = argc > 3 ? argv[3] : "stream";
    int ranks = argc > 2 ? atoi(argv[2]) : 0;
    check((kind == "processes" || kind == "threads") && ranks >= 1 && ranks <= 32 &&
              (manner == "stream" || manner == "graph" || manner == "blocking" ||
               manner == "bare" || manner == "window"),
          "usage: cuda_allreduce processes|threads RANKS [stream|graph|blocking|bare|window]");
    printf("%d %s, %s\n", ranks, kind.c_str(), manner.c_str());
    return run_ranks(kind == "threads", ranks,
                     [&](const covey_id &id, int rank) { run_rank(id, rank, ranks, manner); });
}
