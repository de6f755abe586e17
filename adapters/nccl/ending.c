/* The ways to end a communicator. None of them needs a call by a peer. */
#include "nccl/group.h"

/* ---- Finalize and revoke ---- */

static ncclResult_t run_finalize(struct task *task)
{
    return error_from(covey_comm_flush(task->comm->core));
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    struct task *task = NULL;
    if (!comm)
        return ncclSuccess;
    TRY(comm_lock(comm, NEED_READY));
    bool is_valid = !comm->revoked && !comm->finalized;
    comm->finalized |= is_valid;
    comm_unlock(comm);
    if (!is_valid)
        return FAIL(ncclInvalidUsage, "the communicator is revoked or finalized; destroy it");
    TRY(task_new(sizeof *task, run_finalize, comm, NEED_READY, &task));
    return group_add_task(task);
}

ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags)
{
    if (flags)
        return FAIL(ncclInvalidArgument, "the flags are %d; give NCCL_REVOKE_DEFAULT", flags);
    TRY(comm_hold(comm, NEED_OPEN));
    ncclResult_t result = comm_revoke(comm);
    pthread_mutex_lock(&comm->lock);
    covey_comm *core = comm->tasks_begun == comm->tasks_ended ? comm->core : NULL;
    comm_unlock(comm);
    if (core)
        covey_comm_flush(core);
    comm_drop(comm);
    return result;
}

/* ---- Destroy and abort ---- */

/* Covey's destroy gives a late peer only a second, where NCCL's waits for it. A failure is no news
 * to a program that is leaving. The end of the task then drops the hold. */
static ncclResult_t run_farewell(struct task *task)
{
    struct nccl_comm *comm = task->comm;
    pthread_mutex_lock(&comm->lock);
    covey_comm *core = comm->aborted ? NULL : comm->core;
    comm_unlock(comm);
    if (core)
        covey_comm_flush(core);
    pthread_mutex_lock(&comm->lock);
    comm->closed = true;
    comm_unlock(comm);
    return ncclSuccess;
}

static ncclResult_t bid_farewell(struct task *task)
{
    task->is_farewell = task->always_blocks = true;
    return group_add_task(task);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    struct task *task = NULL;
    if (!comm)
        return ncclSuccess;
    TRY(task_new(sizeof *task, run_farewell, comm, NEED_OPEN, &task));
    pthread_mutex_lock(&comm->lock);
    if (!comm->core && comm->in_progress) /* its peers may never come */
        comm->aborted = true;
    comm_unlock(comm);
    return bid_farewell(task);
}

/* Many programs end with an abort. A revoke would then fail the calls that slower ranks have yet to
 * finish, so an idle rank just leaves. It takes effect at once even in a group, where one
 * communicator's stream may be stuck behind another's. */
ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    struct task *task = NULL;
    covey_usage usage = COVEY_USAGE_INIT;
    if (!comm)
        return ncclSuccess;
    TRY(task_new(sizeof *task, run_farewell, comm, NEED_OPEN, &task));
    pthread_mutex_lock(&comm->lock);
    comm->aborted = comm->closed = true;
    bool is_in_a_call = comm->holders > 1 && !comm->finalized;
    if (comm->core &&
        (is_in_a_call || (covey_comm_usage(comm->core, &usage) == COVEY_OK && usage.busy)))
        covey_comm_revoke(comm->core);
    comm_unlock(comm);
    return bid_farewell(task);
}
