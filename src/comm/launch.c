#include "comm/launch.h"

#include "base/error.h"
#include "device/device.h"
#include "exec/nan.h"
#include "exec/progress.h"
#include "exec/submit.h"
#include "reduce/reduce.h"

_Atomic bool launch_knows_gpu;

/* Orders the making of a seat against another's, and against closing. */
static pthread_mutex_t seating = PTHREAD_MUTEX_INITIALIZER;

void launch_look_for_gpu(void)
{
    if (launch_is_direct() && device_driver_present())
        launch_knows_gpu = true;
}

static covey_status take_seat(covey_comm *comm, int ordinal)
{
    struct seat *seat = NULL;
    covey_status status = COVEY_OK;
    pthread_mutex_lock(&seating);
    if (!comm->seat && atomic_load(&comm->engine.state) == ENGINE_OPEN)
        status = stream_visit(&comm->engine, &comm->params, ordinal, &seat);
    if (seat) {
        comm->seat = seat;
        launch_knows_gpu = true;
    }
    pthread_mutex_unlock(&seating);
    return status;
}

/* The GPU that a call involves, or NO_DEVICE. */
static int device_of(const covey_request *request)
{
    const void *addresses[] = {call_last_input(&request->call), call_last_output(&request->call),
                               request->far_scale, request->far_offset};
    for (size_t i = 0; i < LENGTH(addresses); i++) {
        struct location location = device_locate(addresses[i]);
        if (location.kind >= MEMORY_MANAGED)
            return location.ordinal;
    }
    if (!request->stream)
        return NO_DEVICE;
    return device_current() == NO_DEVICE ? 0 : device_current();
}

static COLD covey_status prepare_near_gpu(covey_request *request, const covey_opts *opts)
{
    covey_comm *comm = comm_of(request->engine);
    launch_look_for_gpu();
    request->stream = opts->stream;
    if (request->call.signature.op == COVEY_PREMUL_SUM && device_owns(opts->scale))
        request->far_scale = opts->scale;
    if (signature_narrow(&request->call.signature) && device_owns(opts->seed_offset))
        request->far_offset = opts->seed_offset;
    int ordinal = comm->seat ? NO_DEVICE : device_of(request);
    if (ordinal != NO_DEVICE)
        TRY(take_seat(comm, ordinal));
    return comm->seat ? stream_check(comm->seat, request) : COVEY_OK;
}

static void take_scale(covey_request *request, const covey_opts *opts)
{
    covey_dtype dtype = request->call.signature.dtype;
    request->scale_dtype = opts->flags & COVEY_SCALE_IS_ELEMENT ? dtype : dtype_wide(dtype);
    if (!request->far_scale)
        request->call.scale = reduce_read_scale(request->scale_dtype, opts->scale);
}

static void take_seed(covey_request *request, const covey_opts *opts)
{
    request->call.seed = request->seed = opts->seed;
    request->near_offset = request->far_offset ? NULL : opts->seed_offset;
    request_read_seed(request);
}

covey_status launch_prepare(covey_request *request, const covey_opts *opts)
{
    if (UNLIKELY(opts->stream || !launch_is_direct()))
        TRY(prepare_near_gpu(request, opts));
    if (request->call.signature.op == COVEY_PREMUL_SUM)
        take_scale(request, opts);
    if (signature_narrow(&request->call.signature))
        take_seed(request, opts);
    return opts->request ? progress_serve(request->engine) : COVEY_OK;
}

void launch(covey_request *const *requests, size_t count)
{
    if (LIKELY(launch_is_direct())) {
        for (size_t i = 0; i < count; i++) {
            nan_check(requests[i]->engine, &requests[i]->call);
            submit_on_host(requests[i]);
        }
        return;
    }
    for (size_t i = 0; i < count; i++)
        requests[i]->seat = comm_of(requests[i]->engine)->seat;
    stream_launch(requests, count);
}

covey_status launch_status_word(covey_comm *comm, const volatile uint32_t **out)
{
    launch_look_for_gpu();
    if (!comm->seat && device_current() != NO_DEVICE)
        TRY(take_seat(comm, device_current()));
    if (comm->seat)
        return stream_status_word(comm->seat, out);
    *out = (const volatile uint32_t *)&comm->member.trace.mine->status;
    return COVEY_OK;
}

void launch_close(covey_comm *comm)
{
    if (comm->seat)
        stream_flush(comm->seat);
    engine_close(&comm->engine);
    if (launch_is_direct())
        return;
    pthread_mutex_lock(&seating);
    struct seat *seat = comm->seat;
    pthread_mutex_unlock(&seating);
    if (seat)
        stream_close(seat);
}
