/* The collectives, messages and one-sided calls. Their arguments are checked here, since a call
 * that NCCL refuses takes no place in the order, and one that Covey refuses does. */
#include "nccl/call.h"

#include "nccl/gpu.h"
#include "nccl/group.h"
#include "nccl/signals.h"
#include "nccl/window.h"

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

/* ---- One-sided calls ---- */

static ncclResult_t find_lane(struct call *call, int context, int index)
{
    TRY(comm_lock(call->comm, NEED_USABLE));
    ncclResult_t result = read_against(call->comm, call);
    if (result == ncclSuccess)
        result = signals_find_lane(call->comm, context, index, &call->lane);
    comm_unlock(call->comm);
    return result;
}

static ncclResult_t check_put(const struct call *put)
{
    struct window *window = NULL;
    size_t bytes = 0;
    TRY(type_check(put->type));
    if (put->count && !put->send)
        return FAIL(ncclInvalidArgument, "the buffer of the put is NULL");
    if (__builtin_mul_overflow(put->count, type_size(put->type), &bytes))
        return FAIL(ncclInvalidArgument, "%zu elements fit no window", put->count);
    TRY(window_hold(put->window, put->comm, &window));
    ncclResult_t result = window_check_range(window, put->offset, bytes);
    window_drop(window);
    return result;
}

static ncclResult_t note_put(struct call put, int context, int index, unsigned flags)
{
    if (flags)
        return FAIL(ncclInvalidArgument, "the flags are %u; give 0", flags);
    TRY(find_lane(&put, context, index));
    return note(put, NULL);
}

ncclResult_t ncclPutSignal(const void *send, size_t count, int type, int peer, ncclWindow_t window,
                           size_t offset, int index, int context, unsigned flags, ncclComm_t comm,
                           void *stream)
{
    struct call put = {.verb = PUT,
                       .send = send,
                       .count = count,
                       .type = type,
                       .peer = peer,
                       .comm = comm,
                       .stream = stream,
                       .window = window,
                       .offset = offset};
    TRY(check_put(&put));
    return note_put(put, context, index, flags);
}

ncclResult_t ncclSignal(int peer, int index, int context, unsigned flags, ncclComm_t comm,
                        void *stream)
{
    return note_put((struct call){.verb = PUT, .peer = peer, .comm = comm, .stream = stream},
                    context, index, flags);
}

static ncclResult_t read_wait(const ncclWaitSignalDesc_t *given, struct call *wait)
{
    if (given->opCnt < 1)
        return FAIL(ncclInvalidArgument, "a wait's opCnt is %d; give 1 or more", given->opCnt);
    wait->count = (size_t)given->opCnt;
    wait->peer = given->peer;
    return find_lane(wait, given->ctx, given->sigIdx);
}

/* All are checked first, so that a call that is refused takes no signal. */
ncclResult_t ncclWaitSignal(int count, const ncclWaitSignalDesc_t *waits, ncclComm_t comm,
                            void *stream)
{
    struct call wait = {.verb = WAIT, .comm = comm, .stream = stream};
    NEED(waits);
    if (count < 1)
        return FAIL(ncclInvalidArgument, "there are %d descriptors; give 1 or more", count);
    for (int i = 0; i < count; i++)
        TRY(read_wait(&waits[i], &wait));
    for (int i = 0; i < count; i++) {
        TRY(read_wait(&waits[i], &wait));
        TRY(note(wait, NULL));
    }
    return ncclSuccess;
}
