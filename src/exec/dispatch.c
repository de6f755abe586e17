/* The middle and the end of covey_window_alltoallv on host memory; walk.c does its two barriers.
 * The transfer's `id` is where the peer's rows start in `send`, and `done` counts their bytes. */
#include "device/dispatch.h"

#include <inttypes.h>

#include "exec/access.h"

#define NOTE_COUNTS ((UINT64_C(1) << NOTE_COUNT_BITS) - 1)

void dispatch_fail_overflow(struct trace *trace, int peer, uint64_t rows, uint64_t capacity)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    text_add(&text, "window_alltoallv cannot finish: ");
    trace_describe_rank(&text, trace, trace->rank);
    text_add(&text, " has %" PRIu64 " rows for rank %d, and the capacity is %" PRIu64, rows, peer,
             capacity);
    trace_fail(trace, COVEY_ERR_MISMATCH, cause);
}

void dispatch_fail_mismatch(struct trace *trace, int peer)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    text_add(&text, "the calls do not match: where rank %d made window_alltoallv, ", trace->rank);
    trace_describe_rank(&text, trace, peer);
    text_add(&text, " made another call, or gave other offsets, capacity or row_bytes");
    trace_fail(trace, COVEY_ERR_MISMATCH, cause);
}

/* A rank starts with its own rows, so that no peer is everyone's first. */
bool dispatch_begin(struct mailbox *mailbox, covey_request *request)
{
    const struct dispatch *d = request->call.details;
    struct trace *trace = &mailbox->member->trace;
    for (int rank = 0; rank < trace->size; rank++) {
        if (d->send_counts[rank] > d->capacity) {
            dispatch_fail_overflow(trace, rank, d->send_counts[rank], d->capacity);
            return false;
        }
        request->transfer.id += rank < trace->rank ? d->send_counts[rank] * d->row_bytes : 0;
    }
    return true;
}

static bool put(struct mailbox *mailbox, const covey_request *request, size_t offset,
                const void *data, size_t bytes)
{
    int rank = request->transfer.peer;
    const struct part *part = exposure_part(request->call.window, rank);
    if (!part) {
        mailbox->peers[rank].is_written = true;
        return access_tell(
            mailbox, request,
            (union access_header){
                .offset = offset, .amount = bytes, .verb = VERB_PUT, .signal = NO_SIGNAL},
            data);
    }
    if (!part_is_closed(part))
        access_copy(mailbox->post.copy, part->base + offset, data, bytes);
    return true;
}

enum dealing dispatch_deal(struct mailbox *mailbox, covey_request *request)
{
    const struct dispatch *d = request->call.details;
    const struct trace *trace = &mailbox->member->trace;
    struct transfer *transfer = &request->transfer;
    /* The caller may be changing the count, but must not get past the peer's block by that. */
    uint64_t rows = min_size(d->send_counts[transfer->peer], d->capacity);
    uint64_t note = rows | d->seal << NOTE_COUNT_BITS;
    size_t me = (size_t)trace->rank, bytes = rows * d->row_bytes;
    if (transfer->done < bytes) {
        size_t slice = min_size(bytes - transfer->done, MESSAGE_SLICE_BYTES);
        if (!put(mailbox, request,
                 d->rows_offset + me * d->capacity * d->row_bytes + transfer->done,
                 d->send + transfer->id + transfer->done, slice))
            return DEALING_STUCK;
        transfer->done += slice;
        return DEALING_MOVED;
    }
    if (!put(mailbox, request, d->notes_offset + me * sizeof note, &note, sizeof note))
        return DEALING_STUCK;
    transfer->id = transfer->peer + 1 < trace->size ? transfer->id + bytes : 0;
    transfer->done = 0;
    return DEALING_DONE;
}

covey_status dispatch_end(struct mailbox *mailbox, const covey_request *request)
{
    const struct dispatch *d = request->call.details;
    struct trace *trace = &mailbox->member->trace;
    uint64_t *notes = (void *)(exposure_own(request->call.window)->base + d->notes_offset);
    for (int rank = 0; rank < trace->size; rank++) {
        if (notes[rank] >> NOTE_COUNT_BITS != d->seal) {
            dispatch_fail_mismatch(trace, rank);
            return trace_status(trace);
        }
        notes[rank] &= NOTE_COUNTS;
    }
    return COVEY_OK;
}
