#include "comm/check.h"

#include <stdlib.h>

#include "plan/narrow.h"

covey_status refuse_dtype(covey_dtype dtype)
{
    return error_set(COVEY_ERR_ARGUMENT, "the type is %d, which is no covey_dtype", (int)dtype);
}

covey_status refuse_op(covey_dtype dtype, covey_op op)
{
    if (!op_valid(op))
        return error_set(COVEY_ERR_ARGUMENT, "the op is %d, which is no covey_op", (int)op);
    return error_set(COVEY_ERR_ARGUMENT, "the op %s does not apply to the type %s",
                     op_table[op].name, dtype_table[dtype].name);
}

covey_status refuse_rank(const char *role, int rank, int size)
{
    return error_set(COVEY_ERR_ARGUMENT, "the %s is %d, but the ranks are 0 to %d", role, rank,
                     size - 1);
}

covey_status refuse_buffer(const char *name, const void *base, size_t count, size_t blocks,
                           covey_dtype dtype)
{
    const char *type = dtype_table[dtype].name;
    if (!buffer_fits(base, count, blocks, dtype_size(dtype)))
        return error_set(COVEY_ERR_ARGUMENT,
                         "the size of the %s buffer overflows: a count of %zu x %s, %zu time(s)",
                         name, count, type, blocks);
    if (!base)
        return error_set(COVEY_ERR_ARGUMENT, "the %s buffer is NULL, but should hold %zu x %s",
                         name, count * blocks, type);
    return error_set(COVEY_ERR_ARGUMENT,
                     "the %s buffer at %p is not aligned to the %zu bytes of %s", name, base,
                     dtype_size(dtype), type);
}

covey_status check_wire(struct signature *signature, const covey_opts *opts, int ranks)
{
    enum call_kind kind = signature->kind;
    covey_dtype dtype = signature->dtype, wire = opts->wire;
    if (kind != CALL_ALLREDUCE && kind != CALL_REDUCE_SCATTER && kind != CALL_ALLGATHER &&
        kind != CALL_ALLTOALL)
        return error_set(COVEY_ERR_UNSUPPORTED, "only allreduce, reduce_scatter, allgather and "
                                                "alltoall have a narrow wire");
    if (!dtype_valid(wire))
        return error_set(COVEY_ERR_ARGUMENT, "the wire is %d, which is no covey_dtype", (int)wire);
    if (wire == dtype)
        return COVEY_OK;
    if (!(dtype == COVEY_FLOAT32 && dtype_narrow(wire)) &&
        !(dtype == COVEY_BFLOAT16 && wire_has_blocks(wire)))
        return error_set(COVEY_ERR_ARGUMENT,
                         "%s cannot travel on a wire of %s; float32 can as bfloat16, float16 or "
                         "either float8, and bfloat16 as either float8",
                         dtype_table[dtype].name, dtype_table[wire].name);
    if (signature->op != COVEY_SUM && signature->op != COVEY_AVG &&
        signature->op != COVEY_PREMUL_SUM)
        return error_set(COVEY_ERR_ARGUMENT,
                         "the op %s cannot have a narrow wire; only sum, avg and premul_sum can",
                         op_table[signature->op].name);
    if (kind == CALL_REDUCE_SCATTER && ranks > NARROW_MOST_SCATTERED)
        return error_set(COVEY_ERR_UNSUPPORTED,
                         "it has a narrow wire on %d ranks at most, and these are %d",
                         NARROW_MOST_SCATTERED, ranks);
    if ((uintptr_t)opts->seed_offset % sizeof(uint64_t))
        return error_set(COVEY_ERR_ARGUMENT, "seed_offset at %p is not aligned to 8 bytes",
                         (const void *)opts->seed_offset);
    signature->wire = (uint8_t)wire;
    return COVEY_OK;
}

static const char *in_place_rule(enum call_kind kind)
{
    switch (kind) {
    case CALL_ALLGATHER:
    case CALL_GATHER:
    case CALL_ALLGATHERV:
    case CALL_GATHERV:
        return "send is this rank's own block of recv";
    case CALL_REDUCE_SCATTER:
    case CALL_SCATTER:
    case CALL_REDUCE_SCATTERV:
    case CALL_SCATTERV:
        return "recv is this rank's own block of send";
    case CALL_ALLTOALLV:
        return "each rank's block is the same on both sides";
    default:
        return "send == recv";
    }
}

covey_status refuse_overlap(enum call_kind kind)
{
    return error_set(COVEY_ERR_ARGUMENT,
                     "the send and recv buffers overlap; they may only in place, where %s",
                     in_place_rule(kind));
}

covey_status check_blocks(const char *name, const void *base, const size_t *counts,
                          const size_t *offsets, int ranks, covey_dtype dtype, struct extent *table,
                          struct layout *out)
{
    if (!counts)
        return error_set(COVEY_ERR_ARGUMENT, "the counts of the %s buffer are NULL", name);
    size_t end = 0, hull = 0;
    for (int rank = 0; rank < ranks; rank++) {
        size_t offset = offsets ? offsets[rank] : end;
        if (__builtin_add_overflow(offset, counts[rank], &end))
            return error_set(COVEY_ERR_ARGUMENT,
                             "the size of the %s buffer overflows: rank %d's block has a count of "
                             "%zu at offset %zu",
                             name, rank, counts[rank], offset);
        table[rank] = (struct extent){counts[rank] ? offset : 0, counts[rank]};
        hull = max_size(hull, counts[rank] ? end : 0);
    }
    *out = (struct layout){.total = hull, .table = table};
    return check_buffer(name, base, hull, 1, dtype);
}

/* A block's bytes. */
struct span {
    uintptr_t start, end;
    bool written;
};

static struct span span_of(const struct call *call, bool output, size_t chunk)
{
    struct extent extent = layout_chunk(output ? &call->output_layout : &call->input_layout, chunk);
    size_t width = dtype_size(call->signature.dtype);
    uintptr_t start = (uintptr_t)(output ? call->output : call->input) + extent.offset * width;
    return (struct span){start, start + extent.count * width, output};
}

/* Whether an input block is the very output block that the in-place rule pairs it with. */
static bool in_place(const struct call *call, size_t chunk, size_t rank)
{
    if (!call->output_layout.table && chunk != rank)
        return false;
    size_t twin = !call->output_layout.table ? 0 : call->input_layout.table ? chunk : rank;
    struct span input = span_of(call, false, chunk), output = span_of(call, true, twin);
    return input.start == output.start && input.end == output.end;
}

static size_t collect_spans(const struct call *call, size_t rank, size_t ranks, struct span *spans)
{
    size_t count = 0;
    for (size_t chunk = 0; chunk < (call->input_layout.table ? ranks : 1); chunk++) {
        spans[count] = span_of(call, false, chunk);
        count += spans[count].end > spans[count].start && !in_place(call, chunk, rank);
    }
    for (size_t chunk = 0; chunk < (call->output_layout.table ? ranks : 1); chunk++) {
        spans[count] = span_of(call, true, chunk);
        count += spans[count].end > spans[count].start;
    }
    return count;
}

static int by_start(const void *a, const void *b)
{
    uintptr_t left = ((const struct span *)a)->start, right = ((const struct span *)b)->start;
    return (left > right) - (left < right);
}

static covey_status sweep(enum call_kind kind, struct span *spans, size_t count)
{
    qsort(spans, count, sizeof *spans, by_start);
    uintptr_t reach[2] = {0, 0}; /* of the blocks read and written so far */
    for (size_t i = 0; i < count; i++) {
        const struct span *span = &spans[i];
        if (span->written && span->start < reach[true])
            return error_set(COVEY_ERR_ARGUMENT, "two blocks of the recv buffer overlap");
        if (span->start < reach[!span->written])
            return refuse_overlap(kind);
        reach[span->written] = max_size(reach[span->written], span->end);
    }
    return COVEY_OK;
}

covey_status check_blocks_apart(const struct call *call, int rank, int ranks)
{
    struct span few[64];
    size_t most = 2 * (size_t)ranks;
    struct span *spans = most <= LENGTH(few) ? few : malloc(most * sizeof *spans);
    if (!spans)
        return error_no_memory();
    covey_status status =
        sweep(call->signature.kind, spans, collect_spans(call, (size_t)rank, (size_t)ranks, spans));
    if (spans != few)
        free(spans);
    return status;
}
