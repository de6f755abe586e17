/* NCCL's signals belong to a communicator, and Covey's to a window. So each sender has a counter
 * for each of its lanes, a context and an index, in windows that the program never sees. */
#ifndef NCCL_SIGNALS_H
#define NCCL_SIGNALS_H

#include "nccl/comm.h"

#define MOST_LANES 0x10000

/* A collective on `core`, unless the counters are there already. */
ncclResult_t signals_open(struct nccl_comm *comm, covey_comm *core);
/* Takes comm->counters. NULL is accepted. */
void signals_close(covey_window **counters);

/* The caller has the lock. */
ncclResult_t signals_find_lane(const struct nccl_comm *comm, int context, int index, int *out);

covey_status signals_give(const struct nccl_comm *comm, int peer, int lane, const covey_opts *opts);
covey_status signals_take(const struct nccl_comm *comm, int peer, int lane, uint64_t n,
                          const covey_opts *opts);

#endif
