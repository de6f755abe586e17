/* A checked call, as the executors get it: its signature, and where its data lies. */
#ifndef PLAN_CALL_H
#define PLAN_CALL_H

#include "base/types.h"
#include "trace/signature.h"

/* In elements. */
struct extent {
    size_t offset, count;
};

/* How a buffer falls into chunks: by the table if there is one, or else `total` elements cut every
 * `stride`. A buffer that this rank does not use has neither elements nor a table. */
struct layout {
    size_t total, stride;
    const struct extent *table; /* one entry per rank */
};

static inline struct extent layout_chunk(const struct layout *layout, size_t chunk)
{
    if (UNLIKELY(layout->table))
        return layout->table[chunk];
    size_t offset = min_size(chunk * layout->stride, layout->total);
    return (struct extent){offset, min_size(layout->stride, layout->total - offset)};
}

#define ANY_PEER (-1)

struct exposure;
struct stage;

struct call {
    struct signature signature;
    const void *input;
    void *output;
    /* A buffer with one block per rank has one chunk per rank; any other is a single chunk. */
    struct layout input_layout, output_layout;
    int64_t timeout;     /* nanoseconds, or FOREVER */
    union scale scale;   /* COVEY_PREMUL_SUM's factor, if it was in host memory */
    uint64_t seed;       /* of a narrow wire */
    int peer;            /* of a message; ANY_PEER for a receive from anyone */
    int *source;         /* where such a receive notes its sender, or NULL */
    struct stage *stage; /* stands in for buffers that the host cannot address; see exec/stage.h */
    struct exposure *window; /* of a one-sided call, or of a collective that works on one */
    size_t offset;           /* of a one-sided call, in the peer's part */
    const void *details; /* more arguments of a one-sided call: its boxes, or a struct dispatch */
    size_t detail_bytes;
    uint16_t origin;    /* see trace/origins.h */
    uint16_t is_replay; /* a graph has brought it to the host executor */
};

/* The elements that a buffer of `ranks` chunks has in use. */
static inline size_t layout_elements(const struct layout *layout, int ranks)
{
    size_t elements = layout->table ? 0 : layout->total;
    for (int rank = 0; layout->table && rank < ranks; rank++)
        elements += layout->table[rank].count;
    return elements;
}

/* Of its larger buffer. */
static inline size_t call_bytes(const struct call *call, int ranks)
{
    return dtype_size(call->signature.dtype) *
           max_size(layout_elements(&call->input_layout, ranks),
                    layout_elements(&call->output_layout, ranks));
}

/* A buffer's last byte, by which to tell what memory it is in; NULL if it is unused or empty. */
static inline const void *layout_last(const struct layout *layout, const void *buffer, size_t width)
{
    return buffer && layout->total ? (const char *)buffer + layout->total * width - 1 : NULL;
}

static inline const void *call_last_input(const struct call *call)
{
    return layout_last(&call->input_layout, call->input, dtype_size(call->signature.dtype));
}

static inline const void *call_last_output(const struct call *call)
{
    return layout_last(&call->output_layout, call->output, dtype_size(call->signature.dtype));
}

#endif
