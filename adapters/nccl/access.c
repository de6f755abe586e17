/* Hands a group's puts, signals and waits to Covey.
 *
 * Those of one communicator take effect in order, so they stay out of Covey's groups, whose calls
 * run side by side. A wait may be for another rank of this very group, so it holds up no other. */
#include "nccl/gpu.h"
#include "nccl/signals.h"
#include "nccl/streams.h"
#include "nccl/task.h"
#include "nccl/window.h"

static bool is_left(const struct call *call)
{
    return call->verb >= PUT && !call->is_void;
}

static bool has_turn(const struct call *call, const struct call *calls)
{
    if (!is_left(call))
        return false;
    for (size_t i = (size_t)(call - calls); i-- > 0;)
        if (calls[i].comm == call->comm && calls[i].verb >= PUT)
            return !is_left(&calls[i]);
    return true;
}

/* ---- One call ---- */

/* Covey keeps order only within a window, and the signal goes through another. To flush each put
 * needs no memory of earlier ones, which a graph's replay would not have. */
static ncclResult_t deliver(const struct call *call, const covey_opts *opts)
{
    struct window *window = NULL;
    TRY(window_hold(call->window, call->comm, &window));
    covey_status status = covey_put(window->core, call->send, call->count * type_size(call->type),
                                    call->peer, call->offset, opts);
    if (status == COVEY_OK)
        status = covey_window_flush(window->core, call->peer, opts);
    ncclResult_t result = error_from(status);
    window_drop(window);
    return result;
}

static ncclResult_t issue(struct call *call, const struct call *calls)
{
    const covey_opts *opts = COVEY_OPTS(.stream = streams_track(call, calls));
    call->is_void = true;
    if (call->verb == WAIT)
        return error_from(signals_take(call->comm, call->peer, call->lane, call->count, opts));
    if (call->count)
        TRY(deliver(call, opts));
    return error_from(signals_give(call->comm, call->peer, call->lane, opts));
}

/* ---- On a thread for each communicator ---- */

struct errand {
    struct task task;
    struct call *calls;
    size_t count;
};

/* Whether one communicator's wait could block this thread while another has a put to make. Nothing
 * blocks in a capture, and a thread's own stream cannot be lent. */
static bool needs_threads(const struct call *calls, size_t count)
{
    const struct call *put = NULL;
    bool has_other = false;
    for (const struct call *call = calls; call < calls + count; call++)
        put = is_left(call) && call->verb == PUT ? call : put;
    for (const struct call *call = calls; put && call < calls + count; call++) {
        void *track = is_left(call) ? streams_track(call, calls) : NULL;
        if (track && (track == THREAD_STREAM || gpu_capture(call->comm->device, track)))
            return false;
        has_other |= is_left(call) && call->comm != put->comm;
    }
    return has_other;
}

static ncclResult_t run_errand(struct task *task)
{
    const struct errand *errand = (struct errand *)task;
    for (struct call *call = errand->calls; call < errand->calls + errand->count; call++)
        if (call->comm == task->comm && is_left(call))
            TRY(issue(call, errand->calls));
    return ncclSuccess;
}

static ncclResult_t run_on_threads(struct call *calls, size_t count)
{
    struct task *first = NULL, *task = NULL;
    ncclResult_t result = ncclSuccess;
    for (struct call *call = calls; call < calls + count; call++) {
        if (!has_turn(call, calls))
            continue;
        result = task_new(sizeof(struct errand), run_errand, call->comm, NEED_USABLE, &task);
        if (result != ncclSuccess)
            break;
        task->next = first;
        task->always_blocks = true;
        *(struct errand *)task = (struct errand){*task, calls, count};
        first = task;
    }
    if (result == ncclSuccess)
        return tasks_run(first);
    while ((task = first)) {
        first = task->next;
        task_cancel(task, result);
    }
    return result;
}

/* ---- Running ---- */

static ncclResult_t issue_those(enum verb verb, struct call *calls, size_t count, bool *any)
{
    for (struct call *call = calls; call < calls + count; call++)
        if (call->verb == verb && has_turn(call, calls)) {
            *any = true;
            TRY(issue(call, calls));
        }
    return ncclSuccess;
}

/* Puts go first, since ranks may share a stream. */
ncclResult_t accesses_run(struct call *calls, size_t count)
{
    for (bool has_waited = true; has_waited;) {
        has_waited = false;
        TRY(issue_those(PUT, calls, count, &(bool){false}));
        if (needs_threads(calls, count))
            return run_on_threads(calls, count);
        TRY(issue_those(WAIT, calls, count, &has_waited));
    }
    return ncclSuccess;
}
