/* Hands a group's calls to Covey, with NCCL's rules for averages and for messages to oneself. */
#include <string.h>

#include "nccl/call.h"
#include "nccl/gpu.h"
#include "nccl/streams.h"

#define KEEP_FIRST(first, call)                            \
    do {                                                   \
        ncclResult_t next = (call);                        \
        (first) = (first) == ncclSuccess ? next : (first); \
    } while (0)

/* ---- Messages to oneself ---- */

static bool is_to_self(const struct call *call, enum verb verb)
{
    return call->verb == verb && call->peer == call->comm->rank;
}

/* The receive or send that takes the same place in the order as this one, or NULL. */
static struct call *partner_of(const struct call *call, struct call *calls, size_t count)
{
    size_t place = 0;
    for (const struct call *earlier = calls; earlier < call; earlier++)
        place += earlier->comm == call->comm && is_to_self(earlier, call->verb);
    for (struct call *other = calls; other < calls + count; other++)
        if (other->comm == call->comm && is_to_self(other, call->verb == SEND ? RECV : SEND) &&
            place-- == 0)
            return other;
    return NULL;
}

static ncclResult_t pair_with_self(struct call *calls, size_t count)
{
    for (struct call *call = calls; call < calls + count; call++) {
        if (!is_to_self(call, SEND) && !is_to_self(call, RECV))
            continue;
        struct call *partner = partner_of(call, calls, count);
        if (!partner)
            return FAIL(ncclInvalidUsage, "rank %d %s itself, with no %s in the same group",
                        call->peer, call->verb == SEND ? "sends to" : "receives from",
                        call->verb == SEND ? "receive" : "send");
        if (call->verb == SEND && call->send == partner->recv && call->count == partner->count &&
            call->type == partner->type)
            call->is_void = partner->is_void = true;
    }
    return ncclSuccess;
}

/* ---- Running ---- */

/* NCCL scales before it sums, so that an average never overflows. A sum of float16 or float8 always
 * fits the float32 that it is made in, and scaling first would widen their terms on the way. */
static struct factor factor_of(const struct call *call)
{
    struct factor factor = call->factor;
    bool may_overflow =
        call->type == ncclBfloat16 || call->type == ncclFloat32 || call->type == ncclFloat64;
    if (call->op != ncclAvg || !may_overflow)
        return factor;
    /* Not a bfloat16, in which a third is off by 0.2%. */
    factor.type = call->type == ncclFloat64 ? ncclFloat64 : ncclFloat32;
    double wide = 1.0 / call->comm->size;
    float single = (float)wide;
    memcpy(&factor.value, factor.type == ncclFloat32 ? (void *)&single : &wide,
           type_size(factor.type));
    factor.in_use = true;
    return factor;
}

static covey_status issue(const struct call *call, void *stream)
{
    static const covey_op ops[] = {[ncclSum] = COVEY_SUM,
                                   [ncclProd] = COVEY_PROD,
                                   [ncclMax] = COVEY_MAX,
                                   [ncclMin] = COVEY_MIN,
                                   [ncclAvg] = COVEY_AVG};
    const struct factor factor = factor_of(call);
    covey_opts *opts = COVEY_OPTS(.stream = stream);
    covey_op op = factor.in_use ? COVEY_PREMUL_SUM : ops[call->op];
    if (factor.in_use) {
        opts->scale = factor.far ? factor.far : &factor.value;
        opts->flags = factor.type == call->type ? COVEY_SCALE_IS_ELEMENT : 0;
    }
    covey_comm *core = call->comm->core;
    const void *send = call->send;
    void *recv = call->recv;
    size_t count = call->count;
    covey_dtype type = type_in_covey(call->type);
    switch (call->verb) {
    case ALLREDUCE:
        return covey_allreduce(core, send, recv, count, type, op, opts);
    case REDUCE:
        return covey_reduce(core, send, recv, count, type, op, call->peer, opts);
    case REDUCE_SCATTER:
        return covey_reduce_scatter(core, send, recv, count, type, op, opts);
    case BROADCAST:
        return covey_broadcast(core, send, recv, count, type, call->peer, opts);
    case GATHER:
        return covey_gather(core, send, recv, count, type, call->peer, opts);
    case SCATTER:
        return covey_scatter(core, send, recv, count, type, call->peer, opts);
    case ALLGATHER:
        return covey_allgather(core, send, recv, count, type, opts);
    case ALLTOALL:
        return covey_alltoall(core, send, recv, count, type, opts);
    case SEND:
        return covey_send(core, send, count, type, call->peer, 0, opts);
    default:
        return covey_recv(core, recv, count, type, call->peer, 0, opts);
    }
}

static ncclResult_t issue_all(const struct call *calls, size_t count)
{
    ncclResult_t result = ncclSuccess;
    if (count > 1)
        covey_group_begin();
    for (const struct call *call = calls; call < calls + count; call++)
        if (!call->is_void && call->verb < PUT)
            KEEP_FIRST(result, error_from(issue(call, streams_track(call, calls))));
    if (count > 1)
        KEEP_FIRST(result, error_from(covey_group_end()));
    return result;
}

ncclResult_t calls_run(struct call *calls, size_t count)
{
    TRY(pair_with_self(calls, count));
    TRY(streams_fork(calls, count));
    ncclResult_t result = accesses_run(calls, count);
    KEEP_FIRST(result, issue_all(calls, count));
    KEEP_FIRST(result, streams_join(calls, count));
    for (const struct call *call = calls; call < calls + count; call++)
        if (call->event && call->stream)
            KEEP_FIRST(result, gpu_record(call->comm->device, call->event, call->stream));
    return result;
}
