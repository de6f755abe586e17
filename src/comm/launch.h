/* Hands checked calls to the executor that runs them. */
#ifndef COMM_LAUNCH_H
#define COMM_LAUNCH_H

#include "comm/comm.h"

/* Whether a blocking collective without options may go straight to engine_run. */
static inline bool launch_is_direct(const covey_comm *comm)
{
    (void)comm;
    return true;
}

/* Applies to a new request the options that depend on where its memory lies. A failure refuses the
 * call. */
covey_status launch_prepare(covey_request *request, const covey_opts *opts);

/* Starts requests that have begun, in order. Those that are `awaited` are waited for by the caller
 * next; the others may end, and be freed, at any moment from here on. */
void launch(covey_request *const *requests, size_t count);

#endif
