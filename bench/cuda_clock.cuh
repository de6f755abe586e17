/* What the benchmarks on a GPU share: checks that end the process, and a clock. */
#ifndef BENCH_CUDA_CLOCK_CUH
#define BENCH_CUDA_CLOCK_CUH

#include <covey.h>
#include <errno.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <vector>

inline void check(bool good, const char *why)
{
    if (good)
        return;
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, why);
    _exit(1);
}

inline void check(cudaError_t error)
{
    check(error == cudaSuccess, cudaGetErrorString(error));
}

inline void check(covey_status status)
{
    check(status == COVEY_OK, covey_last_error());
}

/* Microseconds for each of a round's `calls`, up to when the stream has drained. It is the median
 * of 9 rounds, after one to warm up. */
inline double median_time(covey_comm *comm, cudaStream_t stream, int calls,
                          const std::function<void()> &round)
{
    const int rounds = 9;
    std::vector<double> times;
    for (int i = 0; i <= rounds; i++) {
        auto start = std::chrono::steady_clock::now();
        round();
        check(cudaStreamSynchronize(stream));
        std::chrono::duration<double, std::micro> span = std::chrono::steady_clock::now() - start;
        check(covey_comm_status(comm));
        times.push_back(span.count() / calls);
    }
    std::sort(times.begin() + 1, times.end());
    return times[1 + rounds / 2];
}

#endif
