/* Revoke, abort and agree. */
#include <stdlib.h>

#include "comm/issue.h"
#include "comm/succession.h"

covey_status covey_comm_revoke(covey_comm *comm)
{
    TRY(comm_check_handle(comm, __func__));
    engine_hold(&comm->engine); /* the thread that it wakes may destroy the communicator at once */
    trace_revoke(&comm->member.trace, "revoked it");
    engine_drop(&comm->engine);
    return COVEY_OK;
}

covey_status covey_comm_abort(covey_comm *comm)
{
    if (comm && engine_status(&comm->engine) != COVEY_ERR_STALE)
        trace_revoke(&comm->member.trace, "revoked it, and aborted");
    return covey_comm_destroy(comm);
}

/* ---- Agreeing ---- */

struct accord {
    struct job job;
    covey_comm *comm;
    uint64_t flags, *out;
    covey_request *mark; /* or NULL, if the communicator had failed */
};

static void delete_mark(void *mark, covey_status status)
{
    (void)status;
    request_delete(mark);
}

/* Gives up the mark. An agree does not wait for earlier calls, behind which the number may still be
 * unsettled; a difference is then for the next collective to find. */
static uint8_t take_tick(covey_request *mark)
{
    if (!mark)
        return 0;
    uint64_t sequence = request_running(mark) ? 0 : mark->call.signature.sequence;
    request_notify(mark, delete_mark, mark);
    return sequence ? (uint8_t)(1 + sequence % UINT8_MAX) : 0;
}

/* After a failure the ranks have made different numbers of calls, and rightly so. */
static covey_status check_ticks(covey_comm *comm, const struct roll *decree)
{
    if (decree->gist.ailing || gist_first_loss(&decree->gist) >= 0)
        return COVEY_OK;
    for (int rank = 0, last = -1; rank < decree->count; rank++) {
        if (!decree->votes[rank].tick)
            continue;
        if (last >= 0 && decree->votes[rank].tick != decree->votes[last].tick)
            return succession_mismatch(comm, last, "made agree", rank,
                                       "made it after another number of collectives");
        last = rank;
    }
    return COVEY_OK;
}

static covey_status run_accord(struct job *job)
{
    const struct accord *accord = CONTAINER(job, struct accord, job);
    covey_comm *comm = accord->comm;
    struct roll *decree;
    struct division division = {
        .call = "agree",
        .vote = {.motion = MOTION_AGREE, .value = accord->flags, .tick = take_tick(accord->mark)},
        .timeout = comm->params.timeout};
    covey_status status = succession_vote(comm, division, &decree);
    if (status != COVEY_OK)
        return succession_fail(comm, status);
    succession_mourn(comm, division.call, decree);
    status = succession_check_motions(comm, decree);
    if (status == COVEY_OK)
        status = check_ticks(comm, decree);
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
    *accord = (struct accord){{.run = run_accord, .free = free_accord}, comm, flags, out, NULL};
    if (engine_status(&comm->engine) == COVEY_OK)
        issue_mark(comm, CALL_AGREE, &accord->mark);
    return group_add_job(&accord->job);
}
