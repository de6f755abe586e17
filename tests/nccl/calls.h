/* Makes one of NCCL's collectives on host memory, and checks every byte in and around its buffers.
 * Integers take any value. Floats are so small that every order of up to four ranks is exact. The
 * buffers have no more than their element's alignment. */
#ifndef NCCL_CALLS_H
#define NCCL_CALLS_H

#include "nccl/ranks.h"

/* Those that reduce come first. */
enum collective {
    ALL_REDUCE,
    REDUCE,
    REDUCE_SCATTER,
    ALL_GATHER,
    ALL_TO_ALL,
    BROADCAST,
    GATHER,
    SCATTER,
    COLLECTIVES
};

struct call {
    enum collective collective;
    int type, op, root; /* an op of the user's must have the scalar of call_scalar */
    size_t count;
    bool in_place;
    bool null_off_root;
    bool configured; /* the Config form, even with no config */
    const ncclCollConfig_t *config;
};

#define CALL(...) (&(const struct call){__VA_ARGS__})

void call_check(ncclComm_t comm, const struct call *call);
ncclResult_t call_issue(ncclComm_t comm, const struct call *call, const void *send, void *recv);

/* An element is held as its bits, in the low end of 64. Up to three ranks have a scalar. */
uint64_t call_scalar(int type, int rank);

covey_dtype dtype_of(int type);
bool is_float(int type);

#endif
