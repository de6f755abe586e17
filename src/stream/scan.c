#include "stream/scan.h"

#include "base/error.h"
#include "exec/nan.h"
#include "stream/enqueue.h"

static_assert(offsetof(struct trace_record, blemish) + sizeof(struct blemish) <= CACHE_PAIR,
              "it lies on the page of the status");

static bool is_in_reach(const struct seat *seat, struct location location, void *stream)
{
    if (location.kind == MEMORY_DEVICE)
        return location.ordinal == seat->device->ordinal;
    return location.kind == MEMORY_MANAGED || (location.kind == MEMORY_PINNED && stream);
}

/* Pageable memory on a stream, and that of another GPU, go unchecked. */
covey_status scan_input(struct seat *seat, const covey_request *request, bool is_next)
{
    const struct call *call = &request->call;
    size_t stretches = nan_stretches(seat->engine, call), width = dtype_size(call->signature.dtype);
    if (!stretches)
        return COVEY_OK;
    uint64_t sequence = is_next ? seat->engine->sequence + 1 : 0;
    struct location location = device_locate(call_last_input(call));
    if (location.kind < MEMORY_MANAGED && !request->stream)
        nan_look(seat->engine, call, sequence);
    if (!is_in_reach(seat, location, request->stream))
        return COVEY_OK;
    const volatile uint32_t *status;
    TRY(stream_status_word(seat, &status));
    struct scan scan = {
        .signature = {sequence, call->signature.count, call->signature.manner},
        .blemish = &CONTAINER(status, struct trace_record, status)->blemish,
        .dtype = call->signature.dtype,
    };
    for (size_t i = 0; i < stretches; i++) {
        struct extent stretch = nan_stretch(call, i);
        scan.elements = (const char *)call->input + stretch.offset * width;
        scan.count = stretch.count;
        scan.first = stretch.offset;
        TRY(device_run_scan(seat->device, request->stream ? request->stream : GPU_LEGACY_STREAM,
                            &scan, enqueue_blocks(seat->device, stretch.count * width)));
    }
    return COVEY_OK;
}
