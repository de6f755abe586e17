/* The data of a message or a one-sided call, slice by slice, in the caller's buffer or a stage. */
#ifndef EXEC_TRANSFER_H
#define EXEC_TRANSFER_H

#include "exec/request.h"

static inline size_t transfer_width(const covey_request *request)
{
    return dtype_size(request->call.signature.dtype);
}

/* Elements. Such a call has one buffer at most. */
static inline size_t transfer_left(const covey_request *request)
{
    const struct call *call = &request->call;
    return call->input_layout.total + call->output_layout.total - request->transfer.done;
}

/* Of the next slice. */
static inline size_t transfer_bytes(const covey_request *request)
{
    return min_size(transfer_left(request) * transfer_width(request), MESSAGE_SLICE_BYTES);
}

/* Whether the next slice can be addressed, which a stage may not allow yet. */
static inline bool transfer_is_ready(covey_request *request)
{
    struct transfer *transfer = &request->transfer;
    const struct call *call = &request->call;
    if (!call->stage || transfer_left(request) == 0)
        return true;
    transfer->batches = call->stage->look(call->stage, transfer->done);
    return transfer->done / transfer->batches.count < transfer->batches.ready;
}

/* Where the next slice lies, or NULL if there is none. */
static inline char *transfer_slice(const covey_request *request)
{
    const struct transfer *transfer = &request->transfer;
    const struct batches *batches = &transfer->batches;
    const void *buffer = request->call.input_layout.total ? batches->input : batches->output;
    return transfer_left(request)
               ? (char *)buffer + batches_offset(batches, transfer->done, transfer_width(request))
               : NULL;
}

/* Counts that many as done. True if they were the last. */
static inline bool transfer_count_bytes(covey_request *request, size_t bytes)
{
    request->transfer.done += bytes / transfer_width(request);
    return transfer_left(request) == 0;
}

/* The same for the next slice. */
static inline bool transfer_count(covey_request *request)
{
    return transfer_count_bytes(request, transfer_bytes(request));
}

#endif
