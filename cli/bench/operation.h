/* The operations that the command names: the shape of their buffers, and how each is called. */
#ifndef CLI_BENCH_OPERATION_H
#define CLI_BENCH_OPERATION_H

#include "base/common.h"
#include "trace/signature.h"

enum operation_trait {
    SEND_PER_RANK = 1, /* the buffer has a block for each rank, and not just one */
    RECV_PER_RANK = 2,
    ROOT_SENDS = 4, /* and nobody else */
    ROOT_RECEIVES = 8,
    NEVER_IN_PLACE = 16,
    /* What each rank must move, as a share of the size; without either, all of it. */
    BUS_OTHERS_SHARE = 32,
    BUS_TWICE = 64,
};

struct operation {
    const char *name;
    enum call_kind kind; /* CALL_SEND stands for a ring of sends and receives */
    unsigned traits;
};

#define OPERATION_COUNT 15
extern const struct operation operations[OPERATION_COUNT];

/* There is one for each collective. */
const struct operation *operation_of(enum call_kind kind);

/* How many blocks its larger buffer has. A size on the command line is that buffer's. */
size_t operation_blocks(const struct operation *operation, int ranks);
/* The count that is nearest to such a size from below, but at least 1 unless `bytes` is 0. */
size_t operation_count(const struct operation *operation, size_t bytes, covey_dtype dtype,
                       int ranks);

/* The library's verdict: COVEY_ERR_UNSUPPORTED if the operation has no wire at all. 0 is none. */
covey_status operation_check_wire(const struct operation *operation, covey_dtype dtype, covey_op op,
                                  covey_dtype wire);

struct arguments {
    covey_comm *comm;
    void *send, *recv;
    size_t count;         /* of one block */
    const size_t *counts; /* `count` for every rank */
    covey_dtype dtype;
    covey_op op;
    int root;
    const covey_opts *opts;
};

covey_status operation_call(const struct operation *operation, const struct arguments *a);

/* Sends to one rank while it receives from another, or from the same. */
covey_status send_and_receive(const struct arguments *a, int to, int from);

/* Bus bandwidth over algorithm bandwidth, as nccl-tests define it. */
double operation_bus_factor(const struct operation *operation, int ranks);

#endif
