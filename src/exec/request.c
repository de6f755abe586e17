#include "exec/request.h"

#include <stdlib.h>

#include "base/error.h"
#include "exec/engine.h"
#include "exec/exposure.h"
#include "exec/logbook.h"

void request_init(covey_request *request, struct engine *engine, const struct call *call)
{
    request->call = *call;
    request->engine = engine;
    list_init(&request->node);
    atomic_init(&request->state, REQUEST_ENDED);
    request->status = COVEY_OK;
    request->left_peer = -1;
    request->persistent = request->awaited = request->detached = false;
    atomic_init(&request->blocks, false);
    request->seat = NULL;
    request->stream = NULL;
    request->far_scale = NULL;
    request->scale_dtype = 0;
    request->seed = call->seed;
    request->near_offset = request->far_offset = NULL;
    request->logged = (struct logged){0};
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
    covey_request *request =
        malloc(sizeof *request + 2 * ranks * sizeof(struct extent) + call->detail_bytes);
    if (!request)
        return NULL;
    request_init(request, engine, call);
    keep_table(&request->call.input_layout, request->tables, ranks);
    keep_table(&request->call.output_layout, request->tables + ranks, ranks);
    if (call->detail_bytes)
        request->call.details =
            memcpy(request->tables + 2 * ranks, call->details, call->detail_bytes);
    engine_hold(engine);
    if (call->window)
        exposure_hold(call->window);
    return request;
}

covey_request *request_copy(const covey_request *request)
{
    covey_request *copy = request_new(request->engine, &request->call);
    if (copy) {
        copy->stream = request->stream;
        copy->far_scale = request->far_scale;
        copy->scale_dtype = request->scale_dtype;
        copy->far_offset = request->far_offset;
    }
    return copy;
}

void request_delete(covey_request *request)
{
    struct engine *engine = request->engine;
    if (request->call.window)
        exposure_drop(request->call.window);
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
        return engine_report_stale(engine);
    if (request->left_peer < 0)
        return trace_report(engine->trace);
    trace_confide(engine->trace);
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    watch_describe_loss(&text, engine->member, &request->call.signature, request->left_peer, LEFT);
    return error_set(request->status, "comm \"%s\": %s", engine->trace->name, cause);
}

/* A notice that came due on this thread while it was giving another. */
struct postponed {
    struct list node;
    void (*notify)(void *, covey_status);
    void *argument;
};

static _Thread_local struct list *postponed_here;

static bool postpone(void (*notify)(void *, covey_status), void *argument)
{
    struct postponed *notice = malloc(sizeof *notice);
    if (!notice)
        return false;
    *notice = (struct postponed){.notify = notify, .argument = argument};
    list_append(postponed_here, &notice->node);
    return true;
}

/* A callback may restart a request that ends at once, again and again, so successes do not nest. A
 * failure does, while its sentence is this thread's last error. */
static void give_notice(void (*notify)(void *, covey_status), void *argument, covey_status status)
{
    if (postponed_here) {
        if (status != COVEY_OK || !postpone(notify, argument))
            notify(argument, status);
        return;
    }
    struct list later = LIST_INIT(later);
    postponed_here = &later;
    notify(argument, status);
    for (struct list *node; (node = list_pop(&later));) {
        struct postponed *notice = CONTAINER(node, struct postponed, node);
        notice->notify(notice->argument, COVEY_OK);
        free(notice);
    }
    postponed_here = NULL;
}

void request_finish(covey_request *request, covey_status status)
{
    logbook_close(request, status);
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
    give_notice(notify, argument, status);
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
    give_notice(notify, argument, request_result(request));
    return true;
}
