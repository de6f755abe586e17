/* The public collectives whose blocks differ in size. */
#include "comm/check.h"
#include "comm/issue.h"

/* A buffer with a block per rank, or else a single block: `count` elements, or where all ranks hold
 * the same counts, this rank's. */
struct side {
    const void *base;
    bool per_rank, on_root_only;
    const size_t *counts, *offsets;
    size_t count;
};

struct arguments {
    enum call_kind kind;
    struct side send, recv;
    covey_dtype dtype;
    covey_op op;
    int root;
};

static covey_status lay_out(covey_comm *comm, const struct arguments *a, bool output,
                            struct layout *out)
{
    const struct trace *trace = &comm->member.trace;
    const struct side *side = output ? &a->recv : &a->send, *other = output ? &a->send : &a->recv;
    const char *name = output ? "recv" : "send";
    if (side->on_root_only && trace->rank != a->root)
        return COVEY_OK;
    if (side->per_rank)
        return check_blocks(name, side->base, side->counts, side->offsets, trace->size, a->dtype,
                            comm->tables + (output ? trace->size : 0), out);
    bool listed = kind_is(a->kind, KIND_UNEVEN) && other->counts;
    size_t count = listed ? other->counts[trace->rank] : side->count;
    *out = (struct layout){.total = count, .stride = count};
    return check_buffer(name, side->base, count, 1, a->dtype);
}

/* What a rank sends to itself travels in no message, so no header would catch this. */
static covey_status check_own_block(const struct call *call, size_t rank)
{
    const struct layout *input = &call->input_layout, *output = &call->output_layout;
    size_t sent = layout_chunk(input, input->table ? rank : 0).count;
    size_t received = layout_chunk(output, output->table ? rank : 0).count;
    if (sent == received || !(input->table || output->table))
        return COVEY_OK;
    return error_set(COVEY_ERR_ARGUMENT,
                     "this rank's own block has a count of %zu to send but %zu to receive", sent,
                     received);
}

/* The counts do not fit in a signature. The largest goes in as it is, since slicing depends on it,
 * and the rest as a digest. Safety does not rest on that: a message has its block's own count. */
static void sign_counts(struct signature *signature, const struct extent *table, int ranks)
{
    uint64_t digest = 0;
    for (int rank = 0; rank < ranks; rank++) {
        signature->count = max_size(signature->count, table[rank].count);
        digest = (digest ^ table[rank].count) * UINT64_C(0x9e3779b97f4a7c15) + 1;
        digest ^= digest >> 32;
    }
    signature->root = (int32_t)(uint32_t)digest;
}

static covey_status describe(covey_comm *comm, const struct arguments *a, struct call *call)
{
    const struct trace *trace = &comm->member.trace;
    TRY(check_elements(a->kind, a->dtype, a->op));
    TRY(check_rank("root", a->root, trace->size));
    bool off_root = trace->rank != a->root;
    *call = (struct call){
        .signature = {.root = a->root, .kind = a->kind, .dtype = a->dtype, .op = a->op},
        .input = a->send.on_root_only && off_root ? NULL : a->send.base,
        .output = a->recv.on_root_only && off_root ? NULL : (void *)a->recv.base,
    };
    TRY(lay_out(comm, a, false, &call->input_layout));
    TRY(lay_out(comm, a, true, &call->output_layout));
    TRY(check_own_block(call, (size_t)trace->rank));
    TRY(check_blocks_apart(call, trace->rank, trace->size));
    if (kind_is(a->kind, KIND_UNEVEN))
        sign_counts(&call->signature, comm->tables + (a->recv.per_rank ? trace->size : 0),
                    trace->size);
    return COVEY_OK;
}

static covey_status uneven(covey_comm *comm, const struct arguments *arguments,
                           const covey_opts *opts)
{
    TRY(comm_check(comm, kind_name(arguments->kind)));
    struct call call;
    covey_status status = describe(comm, arguments, &call);
    if (status != COVEY_OK)
        return issue_refuse(comm, arguments->kind, status);
    return issue_collective(comm, &call, arguments->op, opts);
}

static struct side single(const void *base, size_t count)
{
    return (struct side){.base = base, .count = count};
}

static struct side blocks(const void *base, const size_t *counts, const size_t *offsets)
{
    return (struct side){.base = base, .per_rank = true, .counts = counts, .offsets = offsets};
}

static struct side on_root(struct side side)
{
    side.on_root_only = true;
    return side;
}

covey_status covey_reduce_scatterv(covey_comm *comm, const void *send, void *recv,
                                   const size_t *counts, const size_t *offsets, covey_dtype dtype,
                                   covey_op op, const covey_opts *opts)
{
    struct arguments arguments = {
        CALL_REDUCE_SCATTERV, blocks(send, counts, offsets), single(recv, 0), dtype, op, 0};
    return uneven(comm, &arguments, opts);
}

covey_status covey_allgatherv(covey_comm *comm, const void *send, void *recv, const size_t *counts,
                              const size_t *offsets, covey_dtype dtype, const covey_opts *opts)
{
    struct arguments arguments = {
        CALL_ALLGATHERV, single(send, 0), blocks(recv, counts, offsets), dtype, 0, 0};
    return uneven(comm, &arguments, opts);
}

covey_status covey_gatherv(covey_comm *comm, const void *send, size_t count, void *recv,
                           const size_t *counts, const size_t *offsets, covey_dtype dtype, int root,
                           const covey_opts *opts)
{
    struct arguments arguments = {
        CALL_GATHERV, single(send, count), on_root(blocks(recv, counts, offsets)), dtype, 0, root};
    return uneven(comm, &arguments, opts);
}

covey_status covey_scatterv(covey_comm *comm, const void *send, const size_t *counts,
                            const size_t *offsets, void *recv, size_t count, covey_dtype dtype,
                            int root, const covey_opts *opts)
{
    struct arguments arguments = {
        CALL_SCATTERV, on_root(blocks(send, counts, offsets)), single(recv, count), dtype, 0, root};
    return uneven(comm, &arguments, opts);
}

covey_status covey_alltoallv(covey_comm *comm, const void *send, const size_t *send_counts,
                             const size_t *send_offsets, void *recv, const size_t *recv_counts,
                             const size_t *recv_offsets, covey_dtype dtype, const covey_opts *opts)
{
    struct arguments arguments = {
        .kind = CALL_ALLTOALLV,
        .send = blocks(send, send_counts, send_offsets),
        .recv = blocks(recv, recv_counts, recv_offsets),
        .dtype = dtype,
    };
    return uneven(comm, &arguments, opts);
}
