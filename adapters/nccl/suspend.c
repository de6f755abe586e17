/* A suspended communicator is one of the same ranks on the host, which holds no GPU memory. Graphs
 * and windows must work after a resume, so one that has had either keeps its memory instead. */
#include "nccl/gpu.h"
#include "nccl/group.h"

static covey_usage usage_of(covey_comm *core)
{
    covey_usage usage = COVEY_USAGE_INIT;
    covey_comm_usage(core, &usage);
    return usage;
}

static ncclResult_t move_to(struct nccl_comm *comm, int device)
{
    covey_comm *before = comm->core, *after = NULL;
    TRY(error_from(covey_comm_split(before, 0, 0, COVEY_CONFIG(.device = device), &after)));
    pthread_mutex_lock(&comm->lock);
    comm->core = after;
    comm->has_moved = device == COVEY_HOST;
    comm_unlock(comm);
    covey_comm_destroy(before);
    return ncclSuccess;
}

static void mark(struct nccl_comm *comm, bool suspended)
{
    pthread_mutex_lock(&comm->lock);
    comm->suspended = suspended;
    comm_unlock(comm);
}

static ncclResult_t run_suspend(struct task *task)
{
    struct nccl_comm *comm = task->comm;
    TRY(error_from(covey_comm_flush(comm->core)));
    uint8_t stays = usage_of(comm->core).captured || comm->counters;
    TRY(error_from(covey_allreduce(comm->core, &stays, &stays, 1, COVEY_BOOL, COVEY_OR, NULL)));
    if (!stays)
        TRY(move_to(comm, COVEY_HOST));
    mark(comm, true);
    return ncclSuccess;
}

static ncclResult_t run_resume(struct task *task)
{
    struct nccl_comm *comm = task->comm;
    if (comm->has_moved)
        TRY(move_to(comm, gpu_in_covey(comm->device)));
    mark(comm, false);
    return ncclSuccess;
}

ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags)
{
    struct task *task = NULL;
    if (flags & ~NCCL_SUSPEND_MEM)
        return FAIL(ncclInvalidArgument, "the flags are %d; give NCCL_SUSPEND_MEM", flags);
    TRY(task_new(sizeof *task, run_suspend, comm, NEED_USABLE, &task));
    if (flags)
        return group_add_task(task);
    task_cancel(task, ncclSuccess);
    return ncclSuccess;
}

ncclResult_t ncclCommResume(ncclComm_t comm)
{
    struct task *task = NULL;
    TRY(comm_lock(comm, NEED_READY));
    bool suspended = comm->suspended;
    comm_unlock(comm);
    if (!suspended)
        return FAIL(ncclInvalidUsage, "the communicator is not suspended");
    TRY(task_new(sizeof *task, run_resume, comm, NEED_READY, &task));
    return group_add_task(task);
}

ncclResult_t ncclCommMemStats(ncclComm_t comm, int statistic, uint64_t *out)
{
    NEED(out);
    if (statistic < 0 || statistic > ncclStatGpuMemTotal)
        return FAIL(ncclInvalidArgument, "the statistic is %d, which is no ncclCommMemStat_t",
                    statistic);
    TRY(comm_lock(comm, NEED_READY));
    covey_usage usage = usage_of(comm->core);
    bool stays = usage.captured || comm->counters;
    const uint64_t values[] = {
        [ncclStatGpuMemSuspend] = stays ? 0 : usage.device_bytes,
        [ncclStatGpuMemSuspended] = comm->suspended,
        [ncclStatGpuMemPersist] = stays ? usage.device_bytes : 0,
        [ncclStatGpuMemTotal] = usage.device_bytes,
    };
    comm_unlock(comm);
    *out = values[statistic];
    return ncclSuccess;
}
