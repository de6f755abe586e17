/* Buffers on GPU 0, which all ranks share. The peer is NVIDIA's NCCL, or with SURFACE_BARE a device
 * copy into the output. NCCL takes the ranks only if they pose as hosts, and has no barrier, so
 * that is an allreduce of one element. */
#include <nccl.h>

#include <cstdlib>
#include <string>

#include "cuda_clock.cuh"
#include "surface.h"

const bool peer_is_bare = getenv("SURFACE_BARE");

static ncclComm_t nccl;
static cudaStream_t stream;
static covey_opts opts = COVEY_OPTS_INIT;
static int *differs;
static float *token;

static const int THREADS = 512, MOST_BLOCKS = 1024;

/* ---- The memory ---- */

static __global__ void fill(uint32_t *words, size_t count, uint32_t word)
{
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        words[i] = word;
}

static __global__ void compare(const uint32_t *words, size_t count, uint32_t word, int *differs)
{
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        if (words[i] != word)
            *differs = 1;
}

static int blocks_for(size_t bytes)
{
    return (int)std::min<size_t>(bytes / 4 / THREADS + 1, MOST_BLOCKS);
}

char *memory_take(size_t bytes)
{
    char *start;
    check(cudaMalloc(&start, bytes + 1));
    return start;
}

void memory_give(char *start)
{
    check(cudaFree(start));
}

void memory_fill(char *start, size_t bytes, uint32_t word)
{
    fill<<<blocks_for(bytes), THREADS, 0, stream>>>((uint32_t *)start, bytes / 4, word);
}

bool memory_holds(const char *start, size_t bytes, uint32_t word)
{
    compare<<<blocks_for(bytes), THREADS, 0, stream>>>((const uint32_t *)start, bytes / 4, word,
                                                       differs);
    memory_settle();
    return !*differs;
}

void memory_settle()
{
    check(cudaStreamSynchronize(stream));
}

const covey_opts *memory_opts()
{
    return &opts;
}

/* ---- The peer ---- */

static void check(ncclResult_t result)
{
    check(result == ncclSuccess, ncclGetErrorString(result));
}

covey_comm *peer_start(int *, char ***)
{
    covey_comm *comm;
    covey_config config = COVEY_CONFIG_INIT;
    config.device = COVEY_CUDA(0);
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaMallocHost(&differs, sizeof *differs));
    *differs = 0;
    token = (float *)memory_take(sizeof *token);
    memory_fill((char *)token, sizeof *token, 0); /* both kernels are loaded before any wait */
    check(memory_holds((char *)token, sizeof *token, 0), "the kernels do not run");
    check(covey_comm_from_env(&config, &comm));
    opts.stream = stream;
    if (peer_is_bare)
        return comm;
    ncclUniqueId id;
    setenv("NCCL_HOSTID", ("rank-" + std::to_string(covey_rank(comm))).c_str(), 1);
    if (covey_rank(comm) == 0)
        check(ncclGetUniqueId(&id));
    check(covey_broadcast(comm, &id, &id, sizeof id, COVEY_UINT8, 0, nullptr));
    check(ncclCommInitRank(&nccl, covey_size(comm), id, covey_rank(comm)));
    return comm;
}

const char *peer_version()
{
    static char text[32];
    int version;
    check(ncclGetVersion(&version));
    snprintf(text, sizeof text, "NCCL %d.%d.%d", version / 10000, version / 100 % 100,
             version % 100);
    return peer_is_bare ? "a device copy" : text;
}

static ncclResult_t alltoall(const cell *c, ncclDataType_t type)
{
    check(ncclGroupStart());
    for (int rank = 0; rank < c->ranks; rank++) {
        check(ncclSend(c->input + rank * c->block_bytes, c->count, type, rank, nccl, stream));
        check(ncclRecv(c->output + rank * c->block_bytes, c->count, type, rank, nccl, stream));
    }
    return ncclGroupEnd();
}

static ncclResult_t through_nccl(const cell *c)
{
    ncclDataType_t type = c->dtype == COVEY_BFLOAT16 ? ncclBfloat16 : ncclFloat32;
    switch (c->operation) {
    case ALLREDUCE:
        return ncclAllReduce(c->input, c->output, c->count, type, ncclSum, nccl, stream);
    case REDUCE_SCATTER:
        return ncclReduceScatter(c->input, c->output, c->count, type, ncclSum, nccl, stream);
    case ALLGATHER:
        return ncclAllGather(c->input, c->output, c->count, type, nccl, stream);
    case ALLTOALL:
        return alltoall(c, type);
    case BROADCAST:
        return ncclBroadcast(c->output, c->output, c->count, type, c->root, nccl, stream);
    case BARRIER:
        return ncclAllReduce(token, token, 1, ncclFloat32, ncclSum, nccl, stream);
    default:
        return c->root == c->rank ? ncclSend(c->input, c->count, type, c->rank ^ 1, nccl, stream)
                                  : ncclRecv(c->output, c->count, type, c->root, nccl, stream);
    }
}

static void copy(const cell *c)
{
    bool is_one_way = c->operation == BROADCAST || c->operation == MESSAGE;
    int blocks = std::min(c->input_blocks, c->output_blocks);
    if (is_one_way && c->root == c->rank)
        return;
    if (!blocks)
        memory_fill((char *)token, sizeof *token, 0);
    for (int done = 0; done < c->output_blocks; done += blocks)
        check(cudaMemcpyAsync(c->output + done * c->block_bytes, c->input, blocks * c->block_bytes,
                              cudaMemcpyDeviceToDevice, stream));
}

void peer_call(const cell *c)
{
    peer_is_bare ? copy(c) : check(through_nccl(c));
}

void peer_end()
{
    if (!peer_is_bare)
        check(ncclCommDestroy(nccl));
}
