/* Times what two processes on one GPU pay to hand it to each other, with no Covey involved.
 *
 * Each waits on its stream for a word of pinned memory, runs an empty kernel and raises the word.
 * No allreduce between two processes' kernels can take less than one such hand-over.
 */
#include <cuda.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>

static const unsigned TURNS = 4000, WARM_TURNS = 200;

static void check(int error, const char *doing)
{
    if (!error)
        return;
    fprintf(stderr, "cuda_switch: %s failed with %d\n", doing, error);
    _exit(1);
}

static __global__ void nothing()
{
}

static void take_turns(cudaStream_t stream, CUdeviceptr word, unsigned first, unsigned end)
{
    for (unsigned turn = first; turn < end; turn += 2) {
        check(cuStreamWaitValue32(stream, word, turn, CU_STREAM_WAIT_VALUE_EQ), "a wait");
        nothing<<<1, 1, 0, stream>>>();
        check(cuStreamWriteValue32(stream, word, turn + 1, 0), "a write");
    }
    check(cudaStreamSynchronize(stream), "the stream");
}

int main()
{
    size_t page = sysconf(_SC_PAGESIZE);
    void *shared = mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    check(shared == MAP_FAILED || child < 0, "starting the second process");
    alarm(60); /* for the process whose peer has failed */

    unsigned me = child == 0;
    cudaStream_t stream;
    check(cudaStreamCreate(&stream), "making a stream");
    check(cudaHostRegister(shared, page, cudaHostRegisterMapped), "pinning");
    nothing<<<1, 1, 0, stream>>>();
    take_turns(stream, (CUdeviceptr)shared, me, WARM_TURNS);
    auto start = std::chrono::steady_clock::now();
    take_turns(stream, (CUdeviceptr)shared, WARM_TURNS + me, WARM_TURNS + TURNS);
    std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
    if (child == 0)
        return 0;
    printf("%.1f us per hand-over\n", taken.count() / TURNS);
    int status = 0;
    return waitpid(child, &status, 0) < 0 || status != 0;
}
