/* Takes a checked call the rest of the way: blocking, as a request, or into the open group. */
#ifndef COMM_ISSUE_H
#define COMM_ISSUE_H

#include "comm/group.h"
#include "comm/launch.h"

/* Puts the communicator and the call in front of the last error, and gives `status`. A refused
 * collective still takes its sequence number. */
covey_status issue_refuse(covey_comm *comm, enum call_kind kind, covey_status status);

/* Gives the failure of a communicator that may be NULL. The recorder gets the first collective that
 * comes after it, since that tells which ranks had the same call in mind. */
covey_status issue_too_late(covey_comm *comm, size_t count, uint64_t manner,
                            const covey_opts *given) __attribute__((cold));

covey_status issue_with_options(covey_comm *comm, const struct call *checked,
                                const covey_opts *given);

/* Whether the caller's own thread may simply run a collective, with no request. */
static ALWAYS_INLINE bool issue_is_direct(covey_op op, const covey_opts *opts)
{
    return LIKELY(!opts && op != COVEY_PREMUL_SUM && !group_is_open() && launch_is_direct());
}

static ALWAYS_INLINE covey_status issue_collective(covey_comm *comm, struct call *call, covey_op op,
                                                   const covey_opts *opts)
{
    call->timeout = comm->params.timeout;
    return issue_is_direct(op, opts) && LIKELY(!comm->params.check_nan)
               ? engine_run(&comm->engine, call)
               : issue_with_options(comm, call, opts);
}

/* Issues an allgather of `bytes` per rank, which a job will wait for and delete. */
covey_status issue_exchange(covey_comm *comm, enum call_kind kind, const void *mine, size_t bytes,
                            void *all, covey_request **out);

/* Gives the next sequence number to a call of KIND_MARK, so that other calls in its place find a
 * mismatch. Unless `out` is NULL or memory is short, the caller gets the request to delete. */
void issue_mark(covey_comm *comm, enum call_kind kind, covey_request **out);

#endif
