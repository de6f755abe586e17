/* The collectives and messages. Their arguments are checked here, since a call that NCCL refuses
 * takes no place in the order, and one that Covey refuses does. */
#include "nccl/call.h"

#include "nccl/gpu.h"
#include "nccl/group.h"

#define FIRST_WITH_LAUNCH_EVENT 23200

static const struct {
    covey_dtype dtype;
    size_t size;
} types[ncclNumTypes] = {
    [ncclInt8] = {COVEY_INT8, 1},
    [ncclUint8] = {COVEY_UINT8, 1},
    [ncclInt32] = {COVEY_INT32, 4},
    [ncclUint32] = {COVEY_UINT32, 4},
    [ncclInt64] = {COVEY_INT64, 8},
    [ncclUint64] = {COVEY_UINT64, 8},
    [ncclFloat16] = {COVEY_FLOAT16, 2},
    [ncclFloat32] = {COVEY_FLOAT32, 4},
    [ncclFloat64] = {COVEY_FLOAT64, 8},
    [ncclBfloat16] = {COVEY_BFLOAT16, 2},
    [ncclFloat8e4m3] = {COVEY_FLOAT8_E4M3, 1},
    [ncclFloat8e5m2] = {COVEY_FLOAT8_E5M2, 1},
};

ncclResult_t type_check(int type)
{
    return type >= 0 && type < ncclNumTypes
               ? ncclSuccess
               : FAIL(ncclInvalidArgument, "the type is %d, which is no ncclDataType_t", type);
}

size_t type_size(int type)
{
    return types[type].size;
}

covey_dtype type_in_covey(int type)
{
    return types[type].dtype;
}

static ncclResult_t read_config(struct call *call, const ncclCollConfig_t *given)
{
    ncclCollConfig_t config = {0};
    TRY(read_versioned(given, "ncclCollConfig_t", &config, sizeof config));
    if (config.algSelection && *config.algSelection && config.forceAlgSelection)
        return FAIL(ncclInvalidArgument,
                    "algSelection is \"%s\", but Covey has none of NCCL's algorithms; set "
                    "forceAlgSelection to 0",
                    config.algSelection);
    if (config.header.version >= FIRST_WITH_LAUNCH_EVENT)
        call->event = config.launchCompletionEvent;
    return ncclSuccess;
}

/* The operator may be destroyed before the group ends, so the call keeps a copy. */
static ncclResult_t read_against(struct nccl_comm *comm, struct call *call)
{
    if (call->peer < 0 || call->peer >= comm->size)
        return FAIL(ncclInvalidArgument, "the %s is %d, but the ranks are 0 to %d",
                    call->verb >= SEND ? "peer" : "root", call->peer, comm->size - 1);
    if (call->op >= 0 && call->op < ncclNumOps)
        return ncclSuccess;
    const struct factor *factor = factor_find(comm, call->op);
    if (!factor)
        return ncclInvalidArgument;
    if (factor->type != call->type)
        return FAIL(ncclInvalidArgument, "the op was made for the type %d, and the call has %d",
                    factor->type, call->type);
    call->factor = *factor;
    return ncclSuccess;
}

static ncclResult_t note(struct call call, const ncclCollConfig_t *config)
{
    struct nccl_comm *comm = call.comm;
    TRY(type_check(call.type));
    TRY(read_config(&call, config));
    TRY(comm_lock(comm, NEED_USABLE));
    ncclResult_t result = read_against(comm, &call);
    comm->holders += result == ncclSuccess;
    comm_unlock(comm);
    TRY(result);
    call.stream = comm->device == NO_GPU ? NULL : call.stream ? call.stream : LEGACY_STREAM;
    call.is_void = call.count == 0 && call.verb < SEND;
    return group_add_call(&call);
}

#define NOTE(verb_, op_, root, config)    \
    note((struct call){.verb = (verb_),   \
                       .send = send,      \
                       .recv = recv,      \
                       .count = count,    \
                       .type = type,      \
                       .op = (op_),       \
                       .peer = (root),    \
                       .comm = comm,      \
                       .stream = stream}, \
         config)

/* The last arguments are the parameters after `type`, up to the communicator. */
#define COLLECTIVE(name, verb, op, root, ...)                                                  \
    ncclResult_t nccl##name(const void *send, void *recv, size_t count, int type, __VA_ARGS__, \
                            void *stream)                                                      \
    {                                                                                          \
        return NOTE(verb, op, root, NULL);                                                     \
    }                                                                                          \
    ncclResult_t nccl##name##Config(const void *send, void *recv, size_t count, int type,      \
                                    __VA_ARGS__, void *stream, const ncclCollConfig_t *config) \
    {                                                                                          \
        return NOTE(verb, op, root, config);                                                   \
    }

COLLECTIVE(AllReduce, ALLREDUCE, op, 0, int op, ncclComm_t comm)
COLLECTIVE(Reduce, REDUCE, op, root, int op, int root, ncclComm_t comm)
COLLECTIVE(ReduceScatter, REDUCE_SCATTER, op, 0, int op, ncclComm_t comm)
COLLECTIVE(Broadcast, BROADCAST, ncclSum, root, int root, ncclComm_t comm)
COLLECTIVE(Gather, GATHER, ncclSum, root, int root, ncclComm_t comm)
COLLECTIVE(Scatter, SCATTER, ncclSum, root, int root, ncclComm_t comm)
COLLECTIVE(AllGather, ALLGATHER, ncclSum, 0, ncclComm_t comm)
COLLECTIVE(AlltoAll, ALLTOALL, ncclSum, 0, ncclComm_t comm)

ncclResult_t ncclBcast(void *buffer, size_t count, int type, int root, ncclComm_t comm,
                       void *stream)
{
    return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

ncclResult_t ncclSend(const void *send, size_t count, int type, int peer, ncclComm_t comm,
                      void *stream)
{
    void *recv = NULL;
    return NOTE(SEND, ncclSum, peer, NULL);
}

ncclResult_t ncclRecv(void *recv, size_t count, int type, int peer, ncclComm_t comm, void *stream)
{
    const void *send = NULL;
    return NOTE(RECV, ncclSum, peer, NULL);
}
