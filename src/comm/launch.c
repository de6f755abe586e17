#include "comm/launch.h"

#include "base/error.h"
#include "exec/progress.h"

/* Starting a call of this size costs less than waking the progress thread for it. */
#define EAGER_START_BYTES (32 * KIB)

static void read_scale(struct call *call, const void *scale)
{
    float single;
    if (call->signature.dtype == COVEY_FLOAT64) {
        memcpy(&call->scale, scale, sizeof call->scale);
    } else {
        memcpy(&single, scale, sizeof single);
        call->scale = single;
    }
}

covey_status launch_prepare(covey_request *request, const covey_opts *opts)
{
    if (opts->stream)
        return error_set(COVEY_ERR_UNSUPPORTED, "this build of Covey has no CUDA support");
    if (request->call.signature.op == COVEY_PREMUL_SUM)
        read_scale(&request->call, opts->scale);
    return opts->request ? progress_serve(request->engine) : COVEY_OK;
}

static bool is_small(const struct call *call)
{
    size_t elements = max_size(call->input_layout.total, call->output_layout.total);
    return elements * dtype_size(call->signature.dtype) <= EAGER_START_BYTES;
}

static void launch_on_host(covey_request *request)
{
    struct engine *engine = request->engine;
    if (request->awaited) {
        engine_submit(engine, request);
        return;
    }
    bool small = is_small(&request->call);
    engine_hold(engine);
    engine_submit(engine, request);
    if (engine_status(engine) != COVEY_OK || (small && atomic_load(&engine->queued) == 1))
        engine_advance(engine);
    progress_wake(engine);
    engine_drop(engine);
}

void launch(covey_request *const *requests, size_t count)
{
    for (size_t i = 0; i < count; i++)
        launch_on_host(requests[i]);
}
