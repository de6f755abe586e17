/* Times what two processes on one GPU pay to hand it to each other, with no Covey involved.
 *
 * In the bare hand-over each waits on its stream for a word of pinned memory, runs an empty kernel
 * and raises the word. No allreduce between two processes' kernels can take less. The other rows
 * add, part by part, what a loop of a user's kernel and a 1 KiB allreduce needs. There a process
 * gets through two calls in each turn, so a call still costs one hand-over.
 */
#include <cuda.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

static const unsigned ROUNDS = 9, CALLS = 400, FLOATS = 256;

struct letter {
    float data[FLOATS];
    unsigned call;
};

/* One process's part in one call. It has two letters, since it may be a call ahead of its peer. */
struct part {
    cudaStream_t stream;
    float *tensor;
    letter *mine, *theirs, *their_last;
    unsigned call;
    bool comes_last;
};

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

static __global__ void raise_word(part p)
{
    p.mine->call = p.call;
}

template <bool SENDS, bool ADDS> static __global__ void work(part p)
{
    float own = p.tensor[threadIdx.x];
    if (SENDS)
        p.mine->data[threadIdx.x] = own;
    if (ADDS)
        p.tensor[threadIdx.x] = own + p.theirs->data[threadIdx.x];
    __syncthreads();
    if (SENDS && threadIdx.x == 0) {
        __threadfence_system();
        p.mine->call = p.call;
    }
}

static void await(const part &p, letter *from, unsigned call)
{
    check(cuStreamWaitValue32(p.stream, (CUdeviceptr)&from->call, call, CU_STREAM_WAIT_VALUE_GEQ),
          "a wait");
}

static void write_word(const part &p)
{
    check(cuStreamWriteValue32(p.stream, (CUdeviceptr)&p.mine->call, p.call, 0), "a write");
}

static void hand_over(const part &p)
{
    if (p.comes_last)
        return;
    await(p, p.their_last, p.call - 1);
    nothing<<<1, 1, 0, p.stream>>>();
    write_word(p);
}

static void users_kernel_alone(const part &p)
{
    raise_word<<<1, 1, 0, p.stream>>>(p);
    await(p, p.theirs, p.call);
}

static void one_empty_kernel(const part &p)
{
    users_kernel_alone(p);
    nothing<<<1, 1, 0, p.stream>>>();
}

static void two_empty_kernels(const part &p)
{
    nothing<<<1, 1, 0, p.stream>>>();
    one_empty_kernel(p);
}

static void send_then_add(const part &p)
{
    nothing<<<1, 1, 0, p.stream>>>();
    work<true, false><<<1, FLOATS, 0, p.stream>>>(p);
    await(p, p.theirs, p.call);
    work<false, true><<<1, FLOATS, 0, p.stream>>>(p);
}

static void last_merges(const part &p)
{
    if (!p.comes_last)
        return send_then_add(p);
    nothing<<<1, 1, 0, p.stream>>>();
    await(p, p.theirs, p.call);
    work<true, true><<<1, FLOATS, 0, p.stream>>>(p);
}

static const struct {
    const char *name;
    void (*enqueue)(const part &);
} ROWS[] = {
    {"the bare hand-over", hand_over},
    {"the user's kernel and a wait", users_kernel_alone},
    {"and one empty kernel", one_empty_kernel},
    {"and two empty kernels", two_empty_kernels},
    {"one kernel sends 1 KiB, and one adds", send_then_add},
    {"the same, merged on the rank that comes last", last_merges},
};
static const unsigned N_ROWS = sizeof ROWS / sizeof *ROWS;

/* Microseconds per call. */
static double time_round(void (*enqueue)(const part &), part &p, letter (*letters)[2], unsigned me)
{
    auto start = std::chrono::steady_clock::now();
    for (unsigned i = 0; i < CALLS; i++) {
        unsigned side = ++p.call % 2;
        p.mine = &letters[me][side];
        p.theirs = &letters[!me][side];
        p.their_last = &letters[!me][!side];
        p.comes_last = side == me;
        enqueue(p);
    }
    check(cudaGetLastError(), "a launch");
    check(cudaStreamSynchronize(p.stream), "the stream");
    std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
    return taken.count() / CALLS;
}

int main()
{
    size_t bytes = 4 * sizeof(letter);
    void *shared = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    setenv("CUDA_MODULE_LOADING", "EAGER", 1); /* loading a kernel would wait for the stream */
    pid_t child = fork();
    check(shared == MAP_FAILED || child < 0, "starting the second process");
    alarm(60); /* for the process whose peer has failed */

    part p = {};
    check(cudaStreamCreate(&p.stream), "making a stream");
    check(cudaMalloc(&p.tensor, FLOATS * sizeof(float)), "allocating");
    check(cudaHostRegister(shared, bytes, cudaHostRegisterMapped), "pinning");
    double times[N_ROWS][ROUNDS];
    for (unsigned round = 0; round < ROUNDS; round++)
        for (unsigned row = 0; row < N_ROWS; row++)
            times[row][round] = time_round(ROWS[row].enqueue, p, (letter(*)[2])shared, child == 0);
    if (child == 0)
        return 0;
    for (unsigned row = 0; row < N_ROWS; row++) {
        std::sort(times[row], times[row] + ROUNDS);
        printf("%6.1f us  %s\n", times[row][ROUNDS / 2], ROWS[row].name);
    }
    int status = 0;
    return waitpid(child, &status, 0) < 0 || status != 0;
}
