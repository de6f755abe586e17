/* Revoke, abort and agree. */
#include <stdlib.h>

#include "comm/issue.h"
#include "comm/succession.h"

static void revoke_as(covey_comm *comm, const char *verb)
{
    struct trace *trace = &comm->member.trace;
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    trace_describe_rank(&text, trace, trace->rank);
    text_add(&text, " has %s", verb);
    trace_fail(trace, COVEY_ERR_REVOKED, cause);
}

covey_status covey_comm_revoke(covey_comm *comm)
{
    if (!comm || engine_status(&comm->engine) == COVEY_ERR_STALE)
        return comm_check(comm, __func__);
    engine_hold(&comm->engine); /* the thread that it wakes may destroy the communicator at once */
    revoke_as(comm, "revoked it");
    engine_drop(&comm->engine);
    return COVEY_OK;
}

covey_status covey_comm_abort(covey_comm *comm)
{
    if (comm && engine_status(&comm->engine) != COVEY_ERR_STALE)
        revoke_as(comm, "revoked it, and aborted");
    return covey_comm_destroy(comm);
}

/* ---- Agreeing ---- */

struct accord {
    struct job job;
    covey_comm *comm;
    uint64_t flags, *out;
};

static covey_status run_accord(struct job *job)
{
    const struct accord *accord = CONTAINER(job, struct accord, job);
    covey_comm *comm = accord->comm;
    struct roll *decree;
    struct division division = {.call = "agree",
                                .vote = {.motion = MOTION_AGREE, .value = accord->flags},
                                .timeout = comm->params.timeout};
    covey_status status = succession_vote(comm, division, &decree);
    if (status != COVEY_OK)
        return succession_fail(comm, status);
    succession_mourn(comm, division.call, decree);
    status = succession_check_motions(comm, decree);
    if (status == COVEY_OK)
        *accord->out = decree->gist.flags;
    roll_drop(decree);
    return status;
}

static void free_accord(struct job *job)
{
    struct accord *accord = CONTAINER(job, struct accord, job);
    succession_end(accord->comm);
    free(accord);
}

covey_status covey_comm_agree(covey_comm *comm, uint64_t flags, uint64_t *out)
{
    TRY(succession_begin(comm, __func__));
    struct accord *accord = out ? malloc(sizeof *accord) : NULL;
    if (!accord) {
        covey_status status =
            issue_refuse(comm, CALL_AGREE,
                         out ? error_no_memory() : error_set(COVEY_ERR_ARGUMENT, "`out` is NULL"));
        succession_end(comm);
        return status;
    }
    *accord = (struct accord){{.run = run_accord, .free = free_accord}, comm, flags, out};
    if (engine_status(&comm->engine) == COVEY_OK)
        issue_mark(comm, CALL_AGREE);
    return group_add_job(&accord->job);
}
