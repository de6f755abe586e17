/* Hands checked calls to the executor that runs them: the host's, or a stream's. */
#ifndef COMM_LAUNCH_H
#define COMM_LAUNCH_H

#include "comm/comm.h"

/* The process is known to have a GPU's driver, so any buffer may be a device's. */
extern _Atomic bool launch_knows_gpu;

/* Whether a blocking collective without options may go straight to engine_run. */
static inline bool launch_is_direct(void)
{
    return !atomic_load_explicit(&launch_knows_gpu, memory_order_relaxed);
}

/* Looks whether the driver has been loaded since. It takes too long to do so for each call. */
void launch_look_for_gpu(void);

/* Applies to a new request the options that depend on where its memory lies. A failure refuses the
 * call. Unless the communicator has a seat afterwards, the call is the host's alone. */
covey_status launch_prepare(covey_request *request, const covey_opts *opts);

/* Starts requests that have begun, in order. Those that are `awaited` are waited for by the caller
 * next; the others may end, and be freed, at any moment from here on. */
void launch(covey_request *const *requests, size_t count);

/* The rank's status, where the caller's kernels can read it if there are any. */
covey_status launch_status_word(covey_comm *comm, const volatile uint32_t **out);

/* Closes the engine, and lets the streams drain. */
void launch_close(covey_comm *comm);

#endif
