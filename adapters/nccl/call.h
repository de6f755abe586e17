/* A collective, a message or a one-sided call, checked and noted, which its group then hands to
 * Covey. */
#ifndef NCCL_CALL_H
#define NCCL_CALL_H

#include "nccl/comm.h"

enum verb {
    ALLREDUCE,
    REDUCE,
    REDUCE_SCATTER,
    BROADCAST,
    GATHER,
    SCATTER,
    ALLGATHER,
    ALLTOALL,
    SEND,
    RECV,
    PUT, /* with no elements, a signal alone */
    WAIT /* for `count` signals */
};

struct call {
    enum verb verb;
    const void *send;
    void *recv;
    size_t count;
    int type, op;
    int peer;               /* or the root */
    struct nccl_comm *comm; /* held */
    void *stream;           /* NULL with no GPU */
    void *event;            /* to be recorded behind it, or NULL */
    struct factor factor;
    bool is_void; /* it moves nothing, and no peer counts on it; or it has been issued */

    ncclWindow_t window;
    size_t offset;
    int lane;
};

/* Runs the calls as one group, and gives the first failure. */
ncclResult_t calls_run(struct call *calls, size_t count);
/* The first part of that: the one-sided calls. */
ncclResult_t accesses_run(struct call *calls, size_t count);

ncclResult_t type_check(int type);
size_t type_size(int type);
covey_dtype type_in_covey(int type);

/* NULL, with a sentence, if the communicator has no such operator. The caller has the lock. */
struct factor *factor_find(struct nccl_comm *comm, int op);

#endif
