#include "stream/mirror.h"

#include <stdlib.h>

#include "base/error.h"

/* One of a call's buffers. It has no copy if it is unused or empty. */
struct side {
    char *buffer;
    const struct layout *layout;
    char *copy;
};

struct mirror {
    struct task task;
    struct seat *seat;
    covey_request *outer, *inner;
    struct side input, output;
};

static bool is_out_of_reach(const struct seat *seat, const void *buffer, bool on_host)
{
    struct location location = device_locate(buffer);
    if (location.kind == MEMORY_DEVICE)
        return location.ordinal != seat->device->ordinal;
    return location.kind == MEMORY_PAGEABLE && !on_host;
}

bool mirror_reaches(const struct seat *seat, const void *buffer)
{
    return !is_out_of_reach(seat, buffer, false);
}

bool mirror_is_needed(const struct seat *seat, const struct call *call, bool on_host)
{
    const void *input = call_last_input(call), *output = call_last_output(call);
    return (input && is_out_of_reach(seat, input, on_host)) ||
           (output && is_out_of_reach(seat, output, on_host));
}

static size_t width_of(const struct mirror *mirror)
{
    return dtype_size(mirror->outer->call.signature.dtype);
}

static size_t pieces_of(const struct mirror *mirror, const struct side *side)
{
    return side->layout->table ? (size_t)mirror->seat->trace->size : 1;
}

static struct extent piece_of(const struct side *side, size_t i)
{
    return side->layout->table ? side->layout->table[i] : (struct extent){0, side->layout->total};
}

static covey_status borrow(const struct mirror *mirror, struct side *side)
{
    void *copy = NULL;
    size_t bytes = side->layout->total * width_of(mirror);
    if (!side->buffer || !bytes)
        return COVEY_OK;
    TRY(device_borrow(mirror->seat->copier, bytes, &copy));
    side->copy = copy;
    return COVEY_OK;
}

static covey_status transfer(const struct mirror *mirror, const struct side *side)
{
    void *stream = mirror->seat->copier;
    for (size_t i = 0; side->copy && i < pieces_of(mirror, side); i++) {
        struct extent piece = piece_of(side, i);
        if (piece.count == 0)
            continue;
        size_t offset = piece.offset * width_of(mirror), bytes = piece.count * width_of(mirror);
        char *real = side->buffer + offset, *image = side->copy + offset;
        TRY(side == &mirror->input ? device_copy(stream, image, real, bytes)
                                   : device_copy(stream, real, image, bytes));
    }
    return device_stream_drain(stream);
}

static void mirror_free(struct mirror *mirror)
{
    if (mirror->input.copy)
        device_return(mirror->seat->copier, mirror->input.copy);
    if (mirror->output.copy)
        device_return(mirror->seat->copier, mirror->output.copy);
    if (mirror->inner)
        request_delete(mirror->inner);
    free(mirror);
}

static enum pace copy_back(struct task *task, int64_t now)
{
    (void)now;
    struct mirror *mirror = CONTAINER(task, struct mirror, task);
    if (request_running(mirror->inner))
        return PACE_WAITING;
    struct seat *seat = mirror->seat;
    covey_request *outer = mirror->outer;
    covey_status status = mirror->inner->status;
    outer->left_peer = mirror->inner->left_peer;
    struct device_scope scope = device_enter(seat->device);
    if (status == COVEY_OK)
        status = seat_fail(seat, transfer(mirror, &mirror->output));
    mirror_free(mirror);
    device_leave(scope);
    request_finish(outer, status);
    seat_settle(seat, &seat->unsettled);
    return PACE_DONE;
}

/* Both buffers get a copy of their own, so a call that was in place no longer is. */
static covey_status copy_in(struct mirror *mirror)
{
    covey_request *outer = mirror->outer;
    if (outer->stream)
        TRY(device_stream_drain(outer->stream));
    else if (device_locate(call_last_input(&outer->call)).kind != MEMORY_PAGEABLE)
        TRY(device_stream_drain(GPU_LEGACY_STREAM));
    TRY(borrow(mirror, &mirror->input));
    TRY(borrow(mirror, &mirror->output));
    TRY(transfer(mirror, &mirror->input));
    mirror->inner = request_copy(outer);
    if (!mirror->inner)
        return error_no_memory();
    request_begin(mirror->inner);
    mirror->inner->call.input = mirror->input.copy;
    mirror->inner->call.output = mirror->output.copy;
    return COVEY_OK;
}

covey_status mirror_wrap(struct seat *seat, covey_request *request, covey_request **out)
{
    struct call *call = &request->call;
    struct mirror *mirror = malloc(sizeof *mirror);
    if (!mirror)
        return error_no_memory();
    *mirror = (struct mirror){.task.poll = copy_back,
                              .seat = seat,
                              .outer = request,
                              .input = {(char *)call->input, &call->input_layout, NULL},
                              .output = {call->output, &call->output_layout, NULL}};
    covey_status status = copy_in(mirror);
    if (status != COVEY_OK) {
        mirror_free(mirror);
        return status;
    }
    if (seat_should_log(seat, &call->signature))
        seat_log(seat, &call->signature, "works on copies, since a buffer is in other memory");
    *out = mirror->inner;
    seat_owe(seat, &seat->unsettled);
    poller_add(HELPER, &mirror->task);
    return COVEY_OK;
}
