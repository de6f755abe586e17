#include "exec/submit.h"

#include "exec/progress.h"

/* Starting a call of this size costs less than waking the progress thread for it. */
#define EAGER_START_BYTES (32 * KIB)

static bool is_small(const struct call *call)
{
    size_t elements = max_size(call->input_layout.total, call->output_layout.total);
    return elements * dtype_size(call->signature.dtype) <= EAGER_START_BYTES;
}

void submit_on_host(covey_request *request)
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
