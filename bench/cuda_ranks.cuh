/* Starts the ranks of a benchmark on one GPU, as processes or as threads. */
#ifndef BENCH_CUDA_RANKS_CUH
#define BENCH_CUDA_RANKS_CUH

#include <sys/wait.h>

#include <cstdlib>
#include <thread>

#include "cuda_clock.cuh"

/* Gives the exit status. */
inline int run_ranks(bool as_threads, int ranks,
                     const std::function<void(const covey_id &, int rank)> &body)
{
    covey_id id;
    std::vector<std::thread> threads;
    check(covey_id_make(&id));
    setvbuf(stdout, nullptr, _IOLBF, 0);
    fflush(stdout);
    for (int rank = 0; rank < ranks; rank++) {
        if (as_threads) {
            threads.emplace_back(body, id, rank);
            continue;
        }
        pid_t child = fork();
        check(child >= 0, "cannot start a process");
        if (child == 0) {
            body(id, rank);
            exit(0);
        }
    }
    for (std::thread &thread : threads)
        thread.join();
    int failures = 0;
    for (int status; wait(&status) > 0;)
        failures += status != 0;
    return failures != 0;
}

#endif
