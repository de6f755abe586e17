#include "nccl/signals.h"

#include <stdlib.h>

static size_t count_lanes(const struct nccl_comm *comm)
{
    return (size_t)comm->signals.contexts * (size_t)comm->signals.indices;
}

/* The windows' memory is unused. Its size tells ranks that would go on to make unequal numbers. */
ncclResult_t signals_open(struct nccl_comm *comm, covey_comm *core)
{
    if (comm->counters)
        return ncclSuccess;
    size_t lanes = count_lanes(comm);
    size_t count = ((size_t)covey_size(core) * lanes + COVEY_SIGNALS - 1) / COVEY_SIGNALS;
    covey_window **counters = calloc(count + 1, sizeof(covey_window *));
    if (!counters) {
        covey_comm_revoke(core); /* the peers would wait for this rank */
        return error_no_memory();
    }
    covey_status status = COVEY_OK;
    for (size_t i = 0; i < count && status == COVEY_OK; i++)
        status = covey_window_alloc(core, lanes, &counters[i]);
    if (status != COVEY_OK) {
        ncclResult_t result = error_from(status);
        if (status == COVEY_ERR_ARGUMENT)
            error_describe("the signals could not be made, for which all ranks need the same "
                           "numRmaCtx and numRmaSig: %s",
                           covey_last_error());
        signals_close(counters);
        return result;
    }
    pthread_mutex_lock(&comm->lock);
    comm->counters = counters;
    comm_unlock(comm);
    return ncclSuccess;
}

void signals_close(covey_window **counters)
{
    for (size_t i = 0; counters && counters[i]; i++)
        covey_window_free(counters[i]);
    free(counters);
}

ncclResult_t signals_find_lane(const struct nccl_comm *comm, int context, int index, int *out)
{
    if (!comm->has_windows)
        TRY(error_from(covey_comm_supports(comm->core, COVEY_WINDOWS)));
    if (context < 0 || context >= comm->signals.contexts)
        return FAIL(ncclInvalidArgument, "the context is %d, but the config's numRmaCtx is %d",
                    context, comm->signals.contexts);
    if (index < 0 || index >= comm->signals.indices)
        return FAIL(ncclInvalidArgument,
                    "the signal's index is %d, but the config's numRmaSig is %d", index,
                    comm->signals.indices);
    if (!comm->counters)
        return FAIL(ncclInvalidUsage, "the communicator has no signals yet; register a window "
                                      "first, or set NCCL_RMA_EAGER_INIT=1");
    *out = context * comm->signals.indices + index;
    return ncclSuccess;
}

covey_status signals_give(const struct nccl_comm *comm, int peer, int lane, const covey_opts *opts)
{
    size_t place = (size_t)comm->rank * count_lanes(comm) + (size_t)lane;
    return covey_signal(comm->counters[place / COVEY_SIGNALS], peer, (int)(place % COVEY_SIGNALS),
                        opts);
}

covey_status signals_take(const struct nccl_comm *comm, int peer, int lane, uint64_t n,
                          const covey_opts *opts)
{
    size_t place = (size_t)peer * count_lanes(comm) + (size_t)lane;
    return covey_take_signal(comm->counters[place / COVEY_SIGNALS], (int)(place % COVEY_SIGNALS), n,
                             opts);
}
