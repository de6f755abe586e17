#include "exec/request.h"

#include <stdlib.h>

#include "base/error.h"
#include "exec/engine.h"

void request_init(covey_request *request, struct engine *engine, const struct call *call)
{
    request->call = *call;
    request->engine = engine;
    list_init(&request->node);
    atomic_init(&request->state, REQUEST_ENDED);
    request->status = COVEY_OK;
    request->left_peer = -1;
    request->persistent = request->awaited = request->detached = false;
}

static void keep_table(struct layout *layout, struct extent *copy, size_t ranks)
{
    if (layout->table)
        layout->table = memcpy(copy, layout->table, ranks * sizeof *copy);
}

covey_request *request_new(struct engine *engine, const struct call *call)
{
    bool uneven = call->input_layout.table || call->output_layout.table;
    size_t ranks = uneven ? (size_t)engine->trace->size : 0;
    covey_request *request = malloc(sizeof *request + 2 * ranks * sizeof(struct extent));
    if (!request)
        return NULL;
    request_init(request, engine, call);
    keep_table(&request->call.input_layout, request->tables, ranks);
    keep_table(&request->call.output_layout, request->tables + ranks, ranks);
    engine_hold(engine);
    return request;
}

void request_delete(covey_request *request)
{
    struct engine *engine = request->engine;
    free(request);
    engine_drop(engine);
}

bool request_begin(covey_request *request)
{
    int ended = REQUEST_ENDED;
    if (!atomic_compare_exchange_strong(&request->state, &ended, REQUEST_RUNNING))
        return false;
    request->left_peer = -1;
    return true;
}

covey_status request_result(const covey_request *request)
{
    const struct engine *engine = request->engine;
    if (request->status == COVEY_OK)
        return COVEY_OK;
    if (request->status == COVEY_ERR_STALE)
        return engine_report(engine);
    if (request->left_peer < 0)
        return trace_report(engine->trace);
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    watch_describe_loss(&text, engine->member, &request->call.signature, request->left_peer, LEFT);
    return error_set(request->status, "comm \"%s\": %s", engine->trace->name, cause);
}

void request_finish(covey_request *request, covey_status status)
{
    if (request->detached) {
        request_delete(request);
        return;
    }
    struct bell *bell = &request->engine->trace->mine->bell;
    request->status = status;
    int running = REQUEST_RUNNING;
    if (atomic_compare_exchange_strong(&request->state, &running, REQUEST_ENDED)) {
        bell_ring(bell);
        return;
    }
    /* Once the request has ended, a waiter may free it: take what the notice needs first. */
    void (*notify)(void *, covey_status) = request->notify;
    void *argument = request->notify_argument;
    request_result(request);
    atomic_store(&request->state, REQUEST_ENDED);
    bell_ring(bell);
    notify(argument, status);
}

bool request_notify(covey_request *request, void (*notify)(void *, covey_status), void *argument)
{
    int state = atomic_load(&request->state);
    if (state == REQUEST_RUNNING) {
        request->notify = notify;
        request->notify_argument = argument;
        if (atomic_compare_exchange_strong(&request->state, &state, REQUEST_RUNNING_NOTIFY))
            return true;
    }
    if (state != REQUEST_ENDED)
        return false;
    notify(argument, request_result(request));
    return true;
}
