/* The public calls on requests. */
#include "comm/issue.h"
#include "exec/waiter.h"

static bool forked(const covey_request *request)
{
    return atomic_load(&request->engine->state) == ENGINE_FORKED;
}

static covey_status check(const covey_request *request, const char *function)
{
    if (!request)
        return error_set(COVEY_ERR_ARGUMENT, "%s: the request is NULL", function);
    return forked(request) ? engine_report(request->engine) : COVEY_OK;
}

static covey_status collect(covey_request *request)
{
    if (request->persistent && engine_status(request->engine) == COVEY_ERR_STALE)
        return engine_report(request->engine);
    covey_status status = request_result(request);
    if (!request->persistent)
        request_delete(request);
    return status;
}

covey_status covey_test(covey_request *request)
{
    TRY(check(request, __func__));
    if (request_running(request) && !request_has_notice(request))
        engine_advance(request->engine);
    return request_running(request) ? COVEY_PENDING : collect(request);
}

covey_status covey_wait(covey_request *request)
{
    TRY(check(request, __func__));
    if (group_holds(request))
        return error_set(COVEY_ERR_ARGUMENT,
                         "%s: the request starts only at covey_group_end; wait after that",
                         __func__);
    waiter_wait_unless_interrupted(request);
    return request_running(request) ? COVEY_PENDING : collect(request);
}

covey_status covey_start(covey_request *request)
{
    TRY(check(request, __func__));
    if (!request->persistent)
        return error_set(COVEY_ERR_ARGUMENT, "%s: the request is not persistent", __func__);
    if (request->call.window && comm_of(request->engine)->vote == VOTE_SPENT)
        return engine_report_stale(request->engine);
    TRY(engine_report(request->engine));
    covey_status status = group_reserve();
    if (status == COVEY_OK && !request_begin(request))
        status = error_set(COVEY_ERR_ARGUMENT, "the request is still running; wait for it first");
    if (status != COVEY_OK)
        return issue_refuse(comm_of(request->engine), request->call.signature.kind, status);
    request_read_seed(request);
    group_add_request(request);
    return COVEY_OK;
}

covey_status covey_request_free(covey_request *request)
{
    if (!request || forked(request))
        return COVEY_OK;
    if (request_running(request))
        return error_set(COVEY_ERR_ARGUMENT, "%s: the request is still running; wait for it first",
                         __func__);
    request_delete(request);
    return COVEY_OK;
}

covey_status covey_request_notify(covey_request *request, void (*done)(void *, covey_status),
                                  void *argument)
{
    TRY(check(request, __func__));
    if (!done)
        return error_set(COVEY_ERR_ARGUMENT, "%s: the function is NULL", __func__);
    if (!request_notify(request, done, argument))
        return error_set(COVEY_ERR_ARGUMENT, "%s: this run has a notice already", __func__);
    return COVEY_OK;
}
