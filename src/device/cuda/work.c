/* Streams, events, and what is enqueued on them. */
#include "base/error.h"
#include "device/cuda/driver.h"

/* Enough loads in flight to fill the bus to the host. */
#define ERRAND_BLOCKS 16

static_assert(sizeof(struct script) <= 4 * KIB && sizeof(struct boxes) <= 4 * KIB,
              "a kernel's arguments are limited");

covey_status device_stream_make(void **out)
{
    return DRIVER(StreamCreate, out, CUDA_STREAM_NON_BLOCKING);
}

void device_stream_destroy(void *stream)
{
    if (stream)
        driver.StreamDestroy(stream);
}

covey_status device_stream_drain(void *stream)
{
    return DRIVER(StreamSynchronize, stream);
}

covey_status device_event_make(void **out)
{
    return DRIVER(EventCreate, out, CUDA_EVENT_UNTIMED);
}

void device_event_destroy(void *event)
{
    if (event)
        driver.EventDestroy(event);
}

covey_status device_event_test(void *event)
{
    int result = driver.EventQuery(event);
    return result == CUDA_NOT_READY ? COVEY_PENDING : driver_check("the GPU", result);
}

covey_status device_record(void *stream, void *event, bool outside)
{
    return DRIVER(EventRecordWithFlags, event, stream, outside ? CUDA_EVENT_EXTERNAL : 0);
}

covey_status device_await(void *stream, void *event, bool outside)
{
    return DRIVER(StreamWaitEvent, stream, event, outside ? CUDA_EVENT_EXTERNAL : 0);
}

covey_status device_capture(void *stream, struct capture *out)
{
    enum { NONE, ACTIVE };
    int state = NONE;
    struct capture capture = {0};
    TRY(DRIVER(StreamGetCaptureInfo, stream, &state, &capture.id, &capture.graph, NULL, NULL));
    if (state != NONE && state != ACTIVE)
        return error_set(COVEY_ERR_ARGUMENT, "the stream's capture has already failed");
    *out = state == ACTIVE ? (struct capture){capture.id + 1, capture.graph} : (struct capture){0};
    return COVEY_OK;
}

covey_status device_attach(const struct capture *capture, void (*release)(void *), void *argument)
{
    void *object = NULL;
    covey_status status =
        DRIVER(UserObjectCreate, &object, argument, release, 1, CUDA_OBJECT_NO_SYNC);
    if (status != COVEY_OK) {
        release(argument);
        return status;
    }
    status = DRIVER(GraphRetainUserObject, capture->graph, object, 1, CUDA_OBJECT_MOVE);
    if (status != COVEY_OK)
        driver.UserObjectRelease(object, 1);
    return status;
}

covey_status device_flags(void *stream, const struct flag_step *steps, size_t count)
{
    static const int operations[] = {
        [FLAG_AWAIT] = CUDA_WAIT_32, [FLAG_WRITE] = CUDA_WRITE_32, [FLAG_WRITE_64] = CUDA_WRITE_64};
    struct cuda_memory_op batch[DEVICE_FLAG_STEPS];
    assert(count <= LENGTH(batch));
    for (size_t i = 0; i < count; i++)
        batch[i] = (struct cuda_memory_op){
            .operation = operations[steps[i].verb],
            .address = steps[i].word,
            .value = steps[i].value,
            .flags = steps[i].verb == FLAG_AWAIT ? CUDA_WAIT_EQUAL : 0,
        };
    return count ? DRIVER(StreamBatchMemOp, stream, (unsigned)count, batch, 0) : COVEY_OK;
}

static covey_status launch(void *kernel, void *stream, size_t blocks, const void *argument)
{
    void *arguments[] = {(void *)argument};
    return DRIVER(LaunchKernel, kernel, (unsigned)blocks, 1, 1, SCRIPT_THREADS, 1, 1, 0, stream,
                  arguments, NULL);
}

covey_status device_run(const struct device *device, void *stream, const struct script *script,
                        size_t blocks)
{
    return launch(script->wire ? cuda_device(device)->run_narrow : cuda_device(device)->run, stream,
                  blocks, script);
}

covey_status device_run_snippet(const struct device *device, void *stream,
                                const struct snippet *snippet)
{
    return launch(cuda_device(device)->snippet, stream, 1, snippet);
}

covey_status device_run_errand(const struct device *device, void *stream,
                               const struct errand *errand)
{
    return launch(cuda_device(device)->errand, stream, ERRAND_BLOCKS, &errand);
}

covey_status device_run_chore(const struct device *device, void *stream, const struct chore *chore,
                              size_t blocks)
{
    return launch(cuda_device(device)->chore, stream, blocks, chore);
}

covey_status device_run_boxes(const struct device *device, void *stream, const struct boxes *boxes,
                              size_t blocks)
{
    return launch(cuda_device(device)->boxes, stream, blocks, boxes);
}

covey_status device_run_scan(const struct device *device, void *stream, const struct scan *scan,
                             size_t blocks)
{
    return launch(cuda_device(device)->scan, stream, blocks, scan);
}

covey_status device_copy(void *stream, void *to, const void *from, size_t bytes)
{
    return DRIVER(MemcpyAsync, to, from, bytes, stream);
}

covey_status device_zero(void *stream, void *memory, size_t bytes)
{
    return DRIVER(MemsetD8Async, memory, 0, bytes, stream);
}
