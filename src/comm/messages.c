/* The public calls that send and receive. */
#include "comm/check.h"
#include "comm/issue.h"
#include "exec/shortcut.h"

static covey_status check_message(const covey_comm *comm, const struct call *call,
                                  covey_dtype dtype, bool from_anyone)
{
    const struct signature *signature = &call->signature;
    TRY(check_elements(signature->kind, dtype, 0));
    if (!from_anyone)
        TRY(check_rank("peer", call->peer, covey_size(comm)));
    if (signature->root < 0)
        return error_set(COVEY_ERR_ARGUMENT, "the tag is %d; tags are 0 or more", signature->root);
    if (signature->kind == CALL_SEND)
        return check_buffer("send", call->input, signature->count, 1, dtype);
    return check_buffer("recv", call->output, signature->count, 1, dtype);
}

static covey_status message(covey_comm *comm, struct call *call, covey_dtype dtype,
                            bool from_anyone, const covey_opts *opts)
{
    enum call_kind kind = call->signature.kind;
    TRY(comm_check(comm, kind_name(kind)));
    covey_status status = check_message(comm, call, dtype, from_anyone);
    if (status != COVEY_OK)
        return issue_refuse(comm, kind, status);
    call->signature.dtype = (uint8_t)dtype;
    *(kind == CALL_SEND ? &call->input_layout : &call->output_layout) =
        (struct layout){.total = call->signature.count, .stride = call->signature.count};
    if (issue_is_direct(0, opts) &&
        (kind == CALL_SEND ? shortcut_send : shortcut_receive)(&comm->engine, call))
        return COVEY_OK;
    return issue_with_options(comm, call, opts);
}

covey_status covey_send(covey_comm *comm, const void *send, size_t count, covey_dtype dtype,
                        int peer, int tag, const covey_opts *opts)
{
    struct call call = {
        .signature = {.kind = CALL_SEND, .count = count, .root = tag}, .input = send, .peer = peer};
    return message(comm, &call, dtype, false, opts);
}

covey_status covey_recv(covey_comm *comm, void *recv, size_t count, covey_dtype dtype, int peer,
                        int tag, const covey_opts *opts)
{
    struct call call = {.signature = {.kind = CALL_RECV, .count = count, .root = tag},
                        .output = recv,
                        .peer = peer};
    return message(comm, &call, dtype, false, opts);
}

covey_status covey_recv_any(covey_comm *comm, void *recv, size_t count, covey_dtype dtype,
                            int *source, int tag, const covey_opts *opts)
{
    struct call call = {
        .signature = {.kind = CALL_RECV, .count = count, .root = tag},
        .output = recv,
        .peer = ANY_PEER,
        .source = source,
    };
    return message(comm, &call, dtype, true, opts);
}
