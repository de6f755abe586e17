/* The public calls that read a communicator's recorder. */
#include <stdlib.h>

#include "base/error.h"
#include "comm/comm.h"

/* It leaves a failure unreported, so that the last error stays the caller's. */
static covey_status portray(covey_comm *comm, bool has_visitor, const char *function,
                            size_t most_calls, struct dump_member *out)
{
    TRY(comm_check_handle(comm, function));
    if (!has_visitor)
        return error_set(COVEY_ERR_ARGUMENT, "%s: `visit` is NULL", function);
    return witness_portray(&comm->subject, most_calls, out);
}

covey_status covey_comm_counters(covey_comm *comm, void (*visit)(void *, const covey_counter *),
                                 void *argument)
{
    struct dump_member member = {0};
    TRY(portray(comm, visit, __func__, 0, &member));
    EACH_OF (meter, member.meters)
        if (meter->calls || meter->failures)
            visit(argument, &(covey_counter){kind_name(meter->kind), meter->algorithm,
                                             dump_link_name(meter->link), meter->calls,
                                             meter->bytes, meter->nanoseconds, meter->failures});
    dump_member_free(&member);
    return COVEY_OK;
}

static covey_record record_of(const struct dump_member *member, const struct dump_call *call)
{
    const struct signature *signature = &call->signature;
    enum call_kind kind = signature->kind;
    bool has_started =
        call->stage != STAGE_QUEUED && !(call->flags & (CALL_NEVER_STARTED | CALL_TOO_LATE));
    return (covey_record){
        .operation = kind_name(kind),
        .algorithm = dump_algorithm_of(member, call),
        .link = dump_link_of(member, call),
        .origin = dump_origin_of(member, call),
        .sequence = signature->sequence,
        .count = signature->count,
        .bytes = call->bytes,
        .dtype = kind_is(kind, KIND_NO_DATA) ? 0 : signature->dtype,
        .op = kind_is(kind, KIND_REDUCES) ? signature->op : -1,
        .peer = kind_is(kind, KIND_MESSAGE)  ? call->peer
                : kind_is(kind, KIND_ROOTED) ? signature_root(signature)
                                             : -1,
        .status = stage_is_open(call->stage) ? COVEY_PENDING : call->status,
        .issued_ns = call->issued,
        .started_ns = has_started ? call->started : 0,
        .ended_ns = stage_is_open(call->stage) ? 0 : call->ended,
    };
}

covey_status covey_comm_records(covey_comm *comm, void (*visit)(void *, const covey_record *),
                                void *argument)
{
    struct dump_member member = {0};
    TRY(portray(comm, visit, __func__, SIZE_MAX, &member));
    dump_member_sort_by_time(&member);
    EACH_OF (call, member.calls) {
        covey_record record = record_of(&member, call);
        visit(argument, &record);
    }
    dump_member_free(&member);
    return COVEY_OK;
}
