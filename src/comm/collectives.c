/* The public collectives whose blocks are all of one size. One description serves them all, and the
 * compiler cuts it down to each. */
#include "comm/check.h"
#include "comm/issue.h"

/* What a buffer holds. */
enum side { ONE_BLOCK = 0, BLOCK_PER_RANK = 1, ON_ROOT_ONLY = 2 };

struct arguments {
    enum call_kind kind;
    unsigned send_side, recv_side;
    const void *send;
    void *recv;
    size_t count;
    covey_dtype dtype;
    covey_op op;
    int root;
};

static ALWAYS_INLINE size_t blocks_of(const struct trace *trace, unsigned side, int root)
{
    if ((side & ON_ROOT_ONLY) && trace->rank != root)
        return 0;
    return side & BLOCK_PER_RANK ? (size_t)trace->size : 1;
}

/* In place, the smaller buffer is this rank's own block of the larger. */
static ALWAYS_INLINE covey_status check_apart(const struct trace *trace, const struct arguments *a,
                                              size_t send_blocks, size_t recv_blocks)
{
    size_t block = a->count * dtype_size(a->dtype), own = (size_t)trace->rank * block;
    uintptr_t send = (uintptr_t)a->send, recv = (uintptr_t)a->recv;
    if (!send_blocks || !recv_blocks || send + send_blocks * block <= recv ||
        recv + recv_blocks * block <= send)
        return COVEY_OK;
    bool in_place = send + (a->send_side & BLOCK_PER_RANK ? own : 0) ==
                    recv + (a->recv_side & BLOCK_PER_RANK ? own : 0);
    return in_place ? COVEY_OK : refuse_overlap(a->kind);
}

static ALWAYS_INLINE covey_status describe(const struct trace *trace, const struct arguments *a,
                                           struct call *call)
{
    TRY(check_elements(a->kind, a->dtype, a->op));
    if (kind_is(a->kind, KIND_ROOTED))
        TRY(check_rank("root", a->root, trace->size));
    size_t send_blocks = blocks_of(trace, a->send_side, a->root);
    size_t recv_blocks = blocks_of(trace, a->recv_side, a->root);
    TRY(check_buffer("send", a->send, a->count, send_blocks, a->dtype));
    TRY(check_buffer("recv", a->recv, a->count, recv_blocks, a->dtype));
    TRY(check_apart(trace, a, send_blocks, recv_blocks));

    /* Where plans cut the one block into shares, both layouts have it, used or not. */
    bool shared_out = !((a->send_side | a->recv_side) & BLOCK_PER_RANK);
    /* Field by field: an initialiser would clear the struct first, which shows in a small call. */
    call->signature.count = a->count;
    call->signature.manner = signature_manner(a->kind, a->dtype, a->op, a->root);
    call->input = send_blocks ? a->send : NULL;
    call->output = recv_blocks ? a->recv : NULL;
    call->input_layout = (struct layout){a->count * (shared_out ? 1 : send_blocks), a->count, NULL};
    call->output_layout =
        (struct layout){a->count * (shared_out ? 1 : recv_blocks), a->count, NULL};
    call->signature.sequence = 0;
    call->scale = (union scale){0};
    call->seed = 0;
    call->peer = 0;
    call->source = NULL;
    call->stage = NULL;
    call->window = NULL;
    call->detail_bytes = 0;
    call->origin = call->is_replay = 0;
    return COVEY_OK;
}

static ALWAYS_INLINE covey_status collective(covey_comm *comm, struct arguments arguments,
                                             const covey_opts *opts)
{
    if (UNLIKELY(!comm || engine_status(&comm->engine) != COVEY_OK))
        return issue_too_late(comm, arguments.count,
                              signature_manner(arguments.kind, (uint8_t)arguments.dtype,
                                               (uint8_t)arguments.op, arguments.root),
                              opts);
    struct call call;
    covey_status status = describe(&comm->member.trace, &arguments, &call);
    if (UNLIKELY(status != COVEY_OK))
        return issue_refuse(comm, arguments.kind, status);
    return issue_collective(comm, &call, arguments.op, opts);
}

#define COLLECTIVE(kind, send_side, recv_side, op, root)                                           \
    collective(comm,                                                                               \
               (struct arguments){kind, send_side, recv_side, send, recv, count, dtype, op, root}, \
               opts)

covey_status covey_allreduce(covey_comm *comm, const void *send, void *recv, size_t count,
                             covey_dtype dtype, covey_op op, const covey_opts *opts)
{
    return COLLECTIVE(CALL_ALLREDUCE, ONE_BLOCK, ONE_BLOCK, op, 0);
}

covey_status covey_reduce(covey_comm *comm, const void *send, void *recv, size_t count,
                          covey_dtype dtype, covey_op op, int root, const covey_opts *opts)
{
    return COLLECTIVE(CALL_REDUCE, ONE_BLOCK, ONE_BLOCK | ON_ROOT_ONLY, op, root);
}

covey_status covey_broadcast(covey_comm *comm, const void *send, void *recv, size_t count,
                             covey_dtype dtype, int root, const covey_opts *opts)
{
    return COLLECTIVE(CALL_BROADCAST, ONE_BLOCK | ON_ROOT_ONLY, ONE_BLOCK, 0, root);
}

covey_status covey_reduce_scatter(covey_comm *comm, const void *send, void *recv, size_t count,
                                  covey_dtype dtype, covey_op op, const covey_opts *opts)
{
    return COLLECTIVE(CALL_REDUCE_SCATTER, BLOCK_PER_RANK, ONE_BLOCK, op, 0);
}

covey_status covey_allgather(covey_comm *comm, const void *send, void *recv, size_t count,
                             covey_dtype dtype, const covey_opts *opts)
{
    return COLLECTIVE(CALL_ALLGATHER, ONE_BLOCK, BLOCK_PER_RANK, 0, 0);
}

covey_status covey_gather(covey_comm *comm, const void *send, void *recv, size_t count,
                          covey_dtype dtype, int root, const covey_opts *opts)
{
    return COLLECTIVE(CALL_GATHER, ONE_BLOCK, BLOCK_PER_RANK | ON_ROOT_ONLY, 0, root);
}

covey_status covey_scatter(covey_comm *comm, const void *send, void *recv, size_t count,
                           covey_dtype dtype, int root, const covey_opts *opts)
{
    return COLLECTIVE(CALL_SCATTER, BLOCK_PER_RANK | ON_ROOT_ONLY, ONE_BLOCK, 0, root);
}

covey_status covey_alltoall(covey_comm *comm, const void *send, void *recv, size_t count,
                            covey_dtype dtype, const covey_opts *opts)
{
    return COLLECTIVE(CALL_ALLTOALL, BLOCK_PER_RANK, BLOCK_PER_RANK, 0, 0);
}

covey_status covey_barrier(covey_comm *comm, const covey_opts *opts)
{
    return collective(comm, (struct arguments){.kind = CALL_BARRIER, .dtype = COVEY_UINT8}, opts);
}
