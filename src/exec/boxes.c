/* covey_get_boxes on host memory. The transfer's `id` counts boxes, and `done` the rows of one. */
#include "exec/access.h"

#define STEP_BYTES (256 * KIB) /* so that other calls take their turn */

/* A part that has been closed fails the communicator. */
static bool is_open(struct trace *trace, const struct exposure *window, const covey_box *box)
{
    for (int rank = 0; rank < trace->size; rank++)
        if ((box->peer == rank || box->peer == COVEY_ALL_RANKS) &&
            part_is_closed(exposure_part(window, rank))) {
            access_fail_closed(trace, trace->rank, rank);
            return false;
        }
    return true;
}

static void get_row(const struct mailbox *mailbox, const struct call *call, const covey_box *box,
                    size_t number)
{
    size_t plane = number / box->rows, row = number % box->rows;
    size_t offset = box->offset + plane * box->plane_stride + row * box->row_stride;
    void *to = (char *)box->recv + plane * box->recv_plane_stride + row * box->recv_row_stride;
    const struct signature *signature = &call->signature;
    if (box->peer != COVEY_ALL_RANKS) {
        access_copy(mailbox->post.copy, to,
                    exposure_part(call->window, (int)box->peer)->base + offset,
                    box->count * dtype_size(signature->dtype));
        return;
    }
    const void *sources[HOST_MAX_RANKS];
    int ranks = mailbox->member->trace.size;
    for (int rank = 0; rank < ranks; rank++)
        sources[rank] = exposure_part(call->window, rank)->base + offset;
    reduce_combine(mailbox->reducer,
                   &(struct combine){.dtype = signature->dtype,
                                     .op = signature->op,
                                     .k = ranks,
                                     .m = 1,
                                     .sources = sources,
                                     .destinations = &to,
                                     .count = box->count,
                                     .divisor = signature->op == COVEY_AVG ? ranks : 1});
}

void boxes_step(struct mailbox *mailbox, covey_request *request)
{
    const struct call *call = &request->call;
    struct transfer *transfer = &request->transfer;
    if (transfer->id == call->signature.count) {
        mailbox_end(mailbox, request, COVEY_OK);
        return;
    }
    const covey_box *box = (const covey_box *)call->details + transfer->id;
    size_t row_bytes = box->count * dtype_size(call->signature.dtype);
    size_t rows = row_bytes ? box->rows * box->planes : 0;
    if (rows && !is_open(&mailbox->member->trace, call->window, box))
        return;
    for (size_t bytes = 0; transfer->done < rows && bytes < STEP_BYTES; bytes += row_bytes)
        get_row(mailbox, call, box, transfer->done++);
    if (transfer->done == rows) {
        transfer->done = 0;
        transfer->id++;
    }
}
