/* What a communicator holds and has in flight, and waiting for the latter. */
#include <time.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "comm/comm.h"

static covey_usage usage_of(const covey_comm *comm)
{
    covey_usage usage = {.busy = engine_has_work(&comm->engine)};
    if (comm->seat)
        stream_usage(comm->seat, &usage);
    return usage;
}

covey_status covey_comm_usage(covey_comm *comm, covey_usage *out)
{
    TRY(comm_check_handle(comm, __func__));
    if (!out || out->struct_size < sizeof out->struct_size)
        return error_set(COVEY_ERR_ARGUMENT, "%s: `out` must start from COVEY_USAGE_INIT",
                         __func__);
    covey_usage usage = usage_of(comm);
    usage.struct_size = out->struct_size;
    memcpy(out, &usage, min_size(usage.struct_size, sizeof usage));
    return COVEY_OK;
}

covey_status covey_comm_flush(covey_comm *comm)
{
    TRY(comm_check_handle(comm, __func__));
    engine_hold(&comm->engine);
    while (engine_status(&comm->engine) == COVEY_OK && usage_of(comm).busy) {
        if (interrupt_requested(clock_now()))
            trace_revoke(&comm->member.trace, TRACE_INTERRUPTED);
        nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL);
    }
    if (comm->seat)
        stream_drain(comm->seat);
    covey_status status = engine_report(&comm->engine);
    engine_drop(&comm->engine);
    return status;
}
