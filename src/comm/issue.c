#include "comm/issue.h"

#include "comm/check.h"
#include "comm/options.h"
#include "comm/windows.h"
#include "exec/logbook.h"
#include "exec/nan.h"
#include "exec/waiter.h"

static covey_status make_request(covey_comm *comm, const struct call *call, const covey_opts *opts,
                                 covey_request **out)
{
    TRY(group_reserve());
    covey_request *request = request_new(&comm->engine, call);
    if (!request)
        return error_no_memory();
    covey_status status = launch_prepare(request, opts);
    if (status == COVEY_OK)
        *out = request;
    else
        request_delete(request);
    return status;
}

static void start(covey_request *request)
{
    request_begin(request);
    group_add_request(request);
}

covey_status issue_exchange(covey_comm *comm, enum call_kind kind, const void *mine, size_t bytes,
                            void *all, covey_request **out)
{
    struct call call = {
        .signature = {.kind = (uint8_t)kind, .count = bytes, .dtype = COVEY_UINT8},
        .input = mine,
        .output = all,
        .input_layout = {.total = bytes, .stride = bytes},
        .output_layout = {.total = bytes * (size_t)covey_size(comm), .stride = bytes},
        .timeout = comm->params.timeout, /* missing the child's must not fail the parent */
    };
    TRY(make_request(comm, &call, &(covey_opts)COVEY_OPTS_INIT, out));
    start(*out);
    return COVEY_OK;
}

/* The number goes through the executor's queue like any other, to keep the history in order. */
void issue_mark(covey_comm *comm, enum call_kind kind, covey_request **out)
{
    struct call call = {.signature.kind = (uint8_t)kind, .timeout = comm->params.timeout};
    covey_request *request;
    if (make_request(comm, &call, &(covey_opts)COVEY_OPTS_INIT, &request) != COVEY_OK) {
        trace_fail(&comm->member.trace, COVEY_ERR_NO_MEMORY,
                   "out of memory while numbering a call");
        return;
    }
    request->detached = !out;
    if (out)
        *out = request;
    start(request);
}

covey_status issue_refuse(covey_comm *comm, enum call_kind kind, covey_status status)
{
    char sentence[ERROR_MAX];
    struct text text = TEXT(sentence);
    text_add(&text, "comm \"%s\": %s: %s", comm->member.trace.name, kind_name(kind),
             covey_last_error());
    if (!kind_is(kind, KIND_MESSAGE))
        issue_mark(comm, CALL_REFUSED, NULL);
    return error_set(status, "%s", sentence);
}

covey_status issue_too_late(covey_comm *comm, size_t count, uint64_t manner,
                            const covey_opts *given)
{
    struct call call = {.signature = {.count = count, .manner = manner}};
    covey_opts opts;
    if (comm && engine_status(&comm->engine) != COVEY_ERR_STALE && !comm->has_come_too_late &&
        options_read_opts(given, &opts) == COVEY_OK && !opts.window) {
        comm->has_come_too_late = true;
        call.signature.sequence = atomic_load(&comm->member.trace.mine->history.entered) + 1;
        call.origin = origin_number(opts.origin);
        signature_add_shape(&call.signature, opts.shape);
        if (opts.wire && dtype_valid(call.signature.dtype) && op_valid(call.signature.op))
            check_wire(&call.signature, &opts, covey_size(comm));
        logbook_too_late(&comm->engine, &call);
        witness_expect_news(&comm->subject);
    }
    return comm_check(comm, kind_name(call.signature.kind));
}

/* On the stack, so that a blocking call allocates nothing. */
static covey_status run_blocking(covey_comm *comm, const struct call *call, const covey_opts *opts)
{
    covey_request request;
    request_init(&request, &comm->engine, call);
    covey_status status = launch_prepare(&request, opts);
    if (status != COVEY_OK)
        return issue_refuse(comm, call->signature.kind, status);
    if (!comm->seat && !kind_is(call->signature.kind, KIND_MESSAGE)) {
        nan_check(&comm->engine, &request.call);
        return engine_run(&comm->engine, &request.call);
    }

    engine_hold(&comm->engine);
    request.awaited = true;
    start(&request);
    waiter_wait(&request);
    status = request_result(&request);
    engine_drop(&comm->engine);
    return status;
}

static covey_status run_later(covey_comm *comm, const struct call *call, const covey_opts *opts)
{
    covey_request *request;
    covey_status status = make_request(comm, call, opts, &request);
    if (status != COVEY_OK)
        return issue_refuse(comm, call->signature.kind, status);
    request->persistent = opts->persistent;
    request->awaited = !opts->request && !opts->stream;
    request->detached = !opts->request && opts->stream;
    if (opts->request)
        *opts->request = request;
    if (!opts->persistent)
        start(request);
    return COVEY_OK;
}

covey_status issue_with_options(covey_comm *comm, const struct call *checked,
                                const covey_opts *given)
{
    covey_opts opts;
    struct call call = *checked;
    covey_status status = options_read_opts(given, &opts);
    if (status == COVEY_OK && (checked->signature.op == COVEY_PREMUL_SUM) != (opts.scale != NULL))
        status = error_set(COVEY_ERR_ARGUMENT,
                           opts.scale ? "opts.scale goes only with the op COVEY_PREMUL_SUM"
                                      : "COVEY_PREMUL_SUM needs its factor in opts.scale");
    if (status == COVEY_OK && opts.wire)
        status = check_wire(&call.signature, &opts, covey_size(comm));
    if (status == COVEY_OK && opts.window && !kind_is(call.signature.kind, KIND_MESSAGE))
        status = window_apply(comm, opts.window, &call);
    if (status != COVEY_OK)
        return issue_refuse(comm, checked->signature.kind, status);

    call.timeout = options_timeout(opts.timeout_ms, comm->params.timeout);
    call.origin = origin_number(opts.origin);
    signature_add_shape(&call.signature, opts.shape);
    if (opts.request || opts.stream || group_is_open())
        return run_later(comm, &call, &opts);
    if (!call.window)
        return run_blocking(comm, &call, &opts);
    exposure_hold(call.window); /* another thread may free it while the call waits */
    status = run_blocking(comm, &call, &opts);
    exposure_drop(call.window);
    return status;
}
