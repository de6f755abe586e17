#include "nccl/comm.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "nccl/signals.h"
#include "nccl/window.h"

struct nccl_comm *comm_new(int device, bool blocking)
{
    static struct nccl_comm *_Atomic newest;
    struct nccl_comm *comm = malloc(sizeof *comm);
    if (!comm)
        return NULL;
    *comm = (struct nccl_comm){.device = device,
                               .blocking = blocking,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .task_ended = PTHREAD_COND_INITIALIZER};
    comm->older = atomic_exchange(&newest, comm);
    return comm;
}

/* ---- States ---- */

static ncclResult_t report_failure(const struct nccl_comm *comm)
{
    return FAIL(comm->failure, "%s", comm->sentence ? comm->sentence : "out of memory");
}

static ncclResult_t check_state(const struct nccl_comm *comm, enum need need)
{
    if (comm->closed)
        return FAIL(ncclInvalidArgument, "the communicator has been destroyed or aborted");
    if (need == NEED_OPEN)
        return ncclSuccess;
    if (comm->in_progress || (!comm->core && !comm->failure))
        return FAIL(ncclInvalidArgument,
                    "the communicator is not ready: end the group, and poll ncclCommGetAsyncError "
                    "until it no longer gives ncclInProgress");
    if (!comm->core)
        return report_failure(comm);
    if (need >= NEED_ACTIVE && comm->finalized)
        return FAIL(ncclInvalidUsage, "the communicator has been finalized");
    if (need >= NEED_ACTIVE && comm->suspended)
        return FAIL(ncclInvalidUsage, "the communicator is suspended; call ncclCommResume first");
    if (need >= NEED_USABLE && comm->revoked)
        return FAIL(ncclInvalidUsage, "the communicator has been revoked; split or shrink it");
    return ncclSuccess;
}

ncclResult_t comm_lock(struct nccl_comm *comm, enum need need)
{
    if (!comm)
        return FAIL(ncclInvalidArgument, "the communicator is NULL");
    pthread_mutex_lock(&comm->lock);
    ncclResult_t result = check_state(comm, need);
    if (result != ncclSuccess)
        comm_unlock(comm);
    return result;
}

void comm_unlock(struct nccl_comm *comm)
{
    pthread_mutex_unlock(&comm->lock);
}

ncclResult_t comm_hold(struct nccl_comm *comm, enum need need)
{
    TRY(comm_lock(comm, need));
    comm->holders++;
    comm_unlock(comm);
    return ncclSuccess;
}

/* Nobody looks at a closed handle's fields without holding it. */
static void empty(struct nccl_comm *comm)
{
    covey_comm_destroy(comm->core);
    covey_comm_destroy(comm->spare);
    while (window_remove(NULL, comm))
        continue;
    signals_close(comm->counters);
    free(comm->sentence);
    free(comm->factors);
    for (struct registration *next; comm->registrations; comm->registrations = next) {
        next = comm->registrations->next;
        free(comm->registrations);
    }
}

void comm_drop(struct nccl_comm *comm)
{
    pthread_mutex_lock(&comm->lock);
    comm_drop_and_unlock(comm);
}

void comm_drop_and_unlock(struct nccl_comm *comm)
{
    bool last = --comm->holders == 0 && comm->closed;
    comm_unlock(comm);
    if (last)
        empty(comm);
}

ncclResult_t comm_revoke(struct nccl_comm *comm)
{
    pthread_mutex_lock(&comm->lock);
    ncclResult_t result = comm->core ? ncclSuccess : check_state(comm, NEED_READY);
    if (comm->core) {
        covey_comm_revoke(comm->core);
        comm->revoked = true;
        comm->failure = ncclSuccess;
    }
    comm_unlock(comm);
    return result;
}

void comm_note_failure(struct nccl_comm *comm, ncclResult_t result)
{
    if (result == ncclSuccess || comm->failure)
        return;
    comm->failure = result;
    free(comm->sentence);
    comm->sentence = strdup(error_sentence());
}

/* ---- Questions ---- */

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *out)
{
    NEED(out);
    TRY(comm_lock(comm, NEED_OPEN));
    bool is_ready = comm->core && !comm->in_progress;
    *out = is_ready && !comm->revoked ? error_from(covey_comm_status(comm->core)) : ncclSuccess;
    if (*out == ncclSuccess && comm->failure)
        *out = report_failure(comm);
    else if (!is_ready)
        *out = ncclInProgress;
    comm_unlock(comm);
    return ncclSuccess;
}

static ncclResult_t read_facts(struct nccl_comm *comm, ncclCommProperties_t *out)
{
    TRY(comm_lock(comm, NEED_READY));
    *out = (ncclCommProperties_t){.rank = comm->rank,
                                  .nRanks = comm->size,
                                  .cudaDev = comm->device,
                                  .nvmlDev = comm->device,
                                  .nLsaTeams = comm->has_pointers ? 1 : comm->size,
                                  .hostRmaSupport = comm->has_windows,
                                  .commHash = comm->hash};
    comm_unlock(comm);
    return ncclSuccess;
}

#define FACT(name, field)                        \
    ncclResult_t name(ncclComm_t comm, int *out) \
    {                                            \
        ncclCommProperties_t facts;              \
        NEED(out);                               \
        TRY(read_facts(comm, &facts));           \
        *out = facts.field;                      \
        return ncclSuccess;                      \
    }

FACT(ncclCommCount, nRanks)
FACT(ncclCommCuDevice, cudaDev)
FACT(ncclCommUserRank, rank)

ncclResult_t ncclCommQueryProperties(ncclComm_t comm, ncclCommProperties_t *out)
{
    ncclCommProperties_t facts;
    NEED(out);
    TRY(read_facts(comm, &facts));
    TRY(read_versioned(out, "ncclCommProperties_t", &facts.header, sizeof facts.header));
    memcpy(out, &facts, facts.header.size < sizeof facts ? facts.header.size : sizeof facts);
    return ncclSuccess;
}
