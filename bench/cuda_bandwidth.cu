/* Large collectives on a window, between ranks that share GPU 0, beside a device copy.
 *
 *     cuda_bandwidth processes|threads RANKS MIB
 *
 * MIB is the size of a rank's larger buffer. A rate counts the bytes that all ranks together have
 * to read and write at the least: each input once, and each output once. */
#include <string>

#include "cuda_ranks.cuh"

static const int CALLS = 4;

static __global__ void fill(float *words, size_t count, float value)
{
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        words[i] = value;
}

/* Block b is to hold first + b * step. */
static __global__ void compare(const float *words, size_t count, size_t block, float first,
                               float step, int *wrong)
{
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        if (words[i] != first + (float)(i / block) * step)
            *wrong = 1;
}

struct collective {
    const char *name;
    std::function<covey_status()> call;
    size_t read, written; /* elements of a rank, on average */
    float first, step;
};

static void run_rank(const covey_id &id, int rank, int ranks, size_t bytes)
{
    size_t block = bytes / sizeof(float) / ranks, count = block * ranks;
    covey_comm *comm;
    covey_config config = COVEY_CONFIG_INIT;
    covey_opts opts = COVEY_OPTS_INIT;
    cudaStream_t stream;
    float *input, *output;
    int *wrong;
    config.device = COVEY_CUDA(0);
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaMallocHost(&wrong, sizeof *wrong));
    *wrong = 0;
    check(cudaMalloc(&input, 2 * bytes));
    output = input + count;
    fill<<<1024, 256, 0, stream>>>(input, count, (float)rank + 1);
    compare<<<1, 1, 0, stream>>>(input, 0, 1, 0, 0, wrong); /* loads it before any stream waits */
    check(cudaStreamSynchronize(stream));
    check(covey_comm_from_id(&id, rank, ranks, &config, &comm));
    check(covey_window_register(comm, input, 2 * bytes, &opts.window));
    opts.stream = stream;

    float sum = (float)(ranks * (ranks + 1) / 2);
    const covey_dtype type = COVEY_FLOAT32;
    const collective collectives[] = {
        {"allreduce",
         [&] { return covey_allreduce(comm, input, output, count, type, COVEY_SUM, &opts); }, count,
         count, sum, 0},
        {"reduce-scatter",
         [&] { return covey_reduce_scatter(comm, input, output, block, type, COVEY_SUM, &opts); },
         count, block, sum, 0},
        {"all-gather", [&] { return covey_allgather(comm, input, output, block, type, &opts); },
         block, count, 1, 1},
        {"all-to-all", [&] { return covey_alltoall(comm, input, output, block, type, &opts); },
         count, count, 1, 1},
        {"broadcast", [&] { return covey_broadcast(comm, input, output, count, type, 0, &opts); },
         block, count, 1, 0},
    };
    for (const collective &c : collectives) {
        check(covey_barrier(comm, nullptr));
        double copy = rank ? 0 : median_time(comm, stream, CALLS, [&] {
            for (int i = 0; i < CALLS; i++)
                check(cudaMemcpyAsync(output, input, count * sizeof(float),
                                      cudaMemcpyDeviceToDevice, stream));
        });
        fill<<<1024, 256, 0, stream>>>(output, count, 0);
        check(cudaStreamSynchronize(stream));
        check(covey_barrier(comm, nullptr));
        double time = median_time(comm, stream, CALLS, [&] {
            for (int i = 0; i < CALLS; i++)
                check(c.call());
        });
        compare<<<1024, 256, 0, stream>>>(output, c.written, block, c.first, c.step, wrong);
        check(cudaStreamSynchronize(stream));
        check(!*wrong, "a result is wrong");
        double rate = (double)(ranks * (c.read + c.written) * sizeof(float)) / time;
        double copy_rate = (double)(2 * count * sizeof(float)) / copy;
        if (rank == 0)
            printf("%-15s %9.0f us %6.0f GB/s %4.0f%% of a device copy's %.0f\n", c.name, time,
                   rate / 1e3, 100 * rate / copy_rate, copy_rate / 1e3);
    }
    check(covey_barrier(comm, nullptr));
    check(covey_window_free(opts.window));
    check(covey_comm_destroy(comm));
}

int main(int argc, char **argv)
{
    std::string kind = argc == 4 ? argv[1] : "";
    int ranks = argc == 4 ? atoi(argv[2]) : 0, mib = argc == 4 ? atoi(argv[3]) : 0;
    check((kind == "processes" || kind == "threads") && ranks >= 2 && ranks <= 32 && mib >= 1 &&
              mib <= 4096,
          "usage: cuda_bandwidth processes|threads RANKS MIB");
    printf("%d %s, %d MiB\n", ranks, kind.c_str(), mib);
    return run_ranks(kind == "threads", ranks, [&](const covey_id &id, int rank) {
        run_rank(id, rank, ranks, (size_t)mib << 20);
    });
}
