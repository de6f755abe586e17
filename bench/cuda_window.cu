/* Times one-sided calls between two ranks that share GPU 0.
 *
 *     cuda_window processes|threads
 *
 * Rank 0 puts 64 MiB while rank 1 is idle, beside cudaMemcpyAsync between the same two buffers.
 * Then the ranks pass 8 bytes and a signal to and fro. A figure is the median, over rounds, of a
 * round's wall time per put, up to when the stream has drained. */
#include <covey_device.cuh>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "cuda_clock.cuh"

static const size_t BYTES = 64 << 20;
static const int COPIES = 50;

static __global__ void put_by_blocks(const covey_device_window *w, const char *send, size_t bytes)
{
    size_t share = BYTES / gridDim.x, first = blockIdx.x * share;
    covey_device_put<COVEY_BLOCK>(w, send + first, min(share, bytes - first), 1, first);
}

static __global__ void ping_pong(const covey_device_window *w, int trips)
{
    for (uint64_t i = 0; i < trips; i++)
        if ((w->rank == 1 && covey_device_take_signal(w, 0, 1)) ||
            covey_device_put_signal(w, &i, sizeof i, 1 - w->rank, 0, 0) ||
            (w->rank == 0 && covey_device_take_signal(w, 0, 1)))
            return;
}

struct bench {
    int rank;
    covey_comm *comm;
    covey_window *window;
    const covey_device_window *handle;
    cudaStream_t stream;
    covey_opts opts = COVEY_OPTS_INIT;
    char *buffer, *theirs;

    double time(int puts, const std::function<void()> &round)
    {
        return median_time(comm, stream, puts, round);
    }

    /* It checks what arrives, and gives the time. */
    double time_copy(const char *name, double floor, size_t skew, const std::function<void()> &copy)
    {
        std::vector<char> sent(BYTES), got(BYTES - skew);
        for (size_t i = 0; i < BYTES; i++)
            sent[i] = (char)(i % 251);
        check(cudaMemcpy(buffer, sent.data(), BYTES, cudaMemcpyDefault));
        check(cudaMemset(theirs, 0, BYTES));
        double us = time(COPIES, [&] {
            for (int i = 0; i < COPIES; i++)
                copy();
        });
        check(cudaMemcpy(got.data(), theirs, got.size(), cudaMemcpyDefault));
        check(std::equal(got.begin(), got.end(), sent.begin() + skew), "wrong bytes arrived");
        printf("%-44s %8.1f us %6.0f GB/s %4.0f%%\n", name, us, BYTES / us / 1e3,
               floor ? 100 * floor / us : 100);
        return us;
    }

    void time_blocks(double floor, int blocks, int threads, size_t skew)
    {
        char name[64];
        snprintf(name, sizeof name, "put by %d blocks of %d, source + %zu", blocks, threads, skew);
        time_copy(name, floor, skew, [&] {
            put_by_blocks<<<blocks, threads, 0, stream>>>(handle, buffer + skew, BYTES - skew);
        });
    }

    void time_copies()
    {
        double floor = time_copy("cudaMemcpyAsync", 0, 0, [&] {
            check(cudaMemcpyAsync(theirs, buffer, BYTES, cudaMemcpyDeviceToDevice, stream));
        });
        for (int blocks : {256, 1024, 4096})
            time_blocks(floor, blocks, 256, 0);
        for (size_t skew : {0, 4, 1})
            time_blocks(floor, 2048, 512, skew);
        time_copy("covey_put on a stream", floor, 0,
                  [&] { check(covey_put(window, buffer, BYTES, 1, 0, &opts)); });
    }

    void pass(int trips, const covey_opts *how)
    {
        for (int i = 0; i < trips; i++) {
            if (rank == 1)
                check(covey_take_signal(window, 0, 1, how));
            check(covey_put_signal(window, buffer, 8, 1 - rank, 0, 0, how));
            if (rank == 0)
                check(covey_take_signal(window, 0, 1, how));
        }
    }

    void time_passing(const char *name, int trips, const std::function<void()> &round)
    {
        check(covey_barrier(comm, nullptr));
        double us = time(2 * trips, round);
        if (rank == 0)
            printf("%-44s %8.1f us\n", name, us);
    }

    void time_signals(int trips)
    {
        cudaGraph_t graph;
        cudaGraphExec_t instance;
        check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
        pass(50, &opts);
        check(cudaStreamEndCapture(stream, &graph));
        check(cudaGraphInstantiateWithFlags(&instance, graph, 0));
        check(cudaGraphUpload(instance, stream));
        time_passing("put and signal in a kernel", trips,
                     [&] { ping_pong<<<1, 1, 0, stream>>>(handle, trips); });
        time_passing("put and signal on a stream", 50, [&] { pass(50, &opts); });
        time_passing("put and signal in a graph", 50,
                     [&] { check(cudaGraphLaunch(instance, stream)); });
        time_passing("put and signal, blocking", 50, [&] { pass(50, nullptr); });
        check(cudaGraphExecDestroy(instance));
        check(cudaGraphDestroy(graph));
    }
};

static void run_rank(const covey_id &id, int rank, int trips)
{
    bench b = {rank};
    covey_config config = COVEY_CONFIG_INIT;
    config.device = COVEY_CUDA(0);
    config.timeout_ms = 10000;
    check(cudaStreamCreate(&b.stream));
    check(cudaMalloc(&b.buffer, BYTES));
    b.opts.stream = b.stream;
    check(covey_comm_from_id(&id, rank, 2, &config, &b.comm));
    check(covey_window_alloc(b.comm, BYTES, &b.window));
    check(covey_window_device(b.window, &b.handle));
    check(covey_window_pointer(b.window, 1 - rank, (void **)&b.theirs));
    ping_pong<<<1, 1, 0, b.stream>>>(b.handle, 0); /* a first launch waits for running kernels */
    check(cudaStreamSynchronize(b.stream));
    if (rank == 0)
        b.time_copies();
    check(covey_barrier(b.comm, nullptr));
    b.time_signals(trips);
    check(covey_window_barrier(b.window, nullptr));
    check(covey_window_free(b.window));
    check(covey_comm_destroy(b.comm));
}

int main(int argc, char **argv)
{
    std::string kind = argc == 2 ? argv[1] : "";
    check(kind == "processes" || kind == "threads", "usage: cuda_window processes|threads");
    covey_id id;
    check(covey_id_make(&id));
    setvbuf(stdout, nullptr, _IOLBF, 0);
    if (kind == "threads") {
        std::thread other(run_rank, id, 1, 5000);
        run_rank(id, 0, 5000);
        other.join();
        return 0;
    }
    int status = 0;
    pid_t child = fork();
    check(child >= 0, "cannot start a process");
    run_rank(id, child == 0, 5);
    return child && (wait(&status) < 0 || status != 0);
}
