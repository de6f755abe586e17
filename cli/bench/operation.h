/* The operations that can be measured: the shape of their buffers, and how each is called. */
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

/* Bus bandwidth over algorithm bandwidth, as nccl-tests define it. */
double operation_bus_factor(const struct operation *operation, int ranks);

#endif
