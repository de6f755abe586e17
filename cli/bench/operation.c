#include "bench/operation.h"

#include "base/error.h"
#include "base/types.h"
#include "comm/check.h"

#define SPLITS (SEND_PER_RANK | BUS_OTHERS_SHARE)
#define JOINS (RECV_PER_RANK | BUS_OTHERS_SHARE)

const struct operation operations[OPERATION_COUNT] = {
    {"allreduce", CALL_ALLREDUCE, BUS_OTHERS_SHARE | BUS_TWICE},
    {"reduce", CALL_REDUCE, ROOT_RECEIVES},
    {"broadcast", CALL_BROADCAST, ROOT_SENDS},
    {"reduce_scatter", CALL_REDUCE_SCATTER, SPLITS},
    {"allgather", CALL_ALLGATHER, JOINS},
    {"gather", CALL_GATHER, JOINS | ROOT_RECEIVES},
    {"scatter", CALL_SCATTER, SPLITS | ROOT_SENDS},
    {"alltoall", CALL_ALLTOALL, SPLITS | RECV_PER_RANK},
    {"barrier", CALL_BARRIER, NEVER_IN_PLACE},
    {"reduce_scatterv", CALL_REDUCE_SCATTERV, SPLITS},
    {"allgatherv", CALL_ALLGATHERV, JOINS},
    {"gatherv", CALL_GATHERV, JOINS | ROOT_RECEIVES},
    {"scatterv", CALL_SCATTERV, SPLITS | ROOT_SENDS},
    {"alltoallv", CALL_ALLTOALLV, SPLITS | RECV_PER_RANK},
    {"sendrecv", CALL_SEND, NEVER_IN_PLACE},
};

const struct operation *operation_of(enum call_kind kind)
{
    const struct operation *operation = operations;
    while (operation->kind != kind)
        operation++;
    return operation;
}

size_t operation_blocks(const struct operation *operation, int ranks)
{
    return operation->traits & (SEND_PER_RANK | RECV_PER_RANK) ? (size_t)ranks : 1;
}

size_t operation_count(const struct operation *operation, size_t bytes, covey_dtype dtype,
                       int ranks)
{
    if (bytes == 0 || kind_is(operation->kind, KIND_NO_DATA))
        return 0;
    return max_size(bytes / operation_blocks(operation, ranks) / dtype_size(dtype), 1);
}

covey_status operation_check_wire(const struct operation *operation, covey_dtype dtype, covey_op op,
                                  covey_dtype wire)
{
    struct signature signature = {.kind = operation->kind,
                                  .dtype = dtype,
                                  .op = kind_is(operation->kind, KIND_REDUCES) ? op : 0};
    return wire ? check_wire(&signature, COVEY_OPTS(.wire = wire), 1) : COVEY_OK;
}

covey_status send_and_receive(const struct arguments *a, int to, int from)
{
    TRY(covey_group_begin());
    covey_status status = covey_send(a->comm, a->send, a->count, a->dtype, to, 0, a->opts);
    if (status == COVEY_OK)
        status = covey_recv(a->comm, a->recv, a->count, a->dtype, from, 0, a->opts);
    covey_status ended = covey_group_end();
    return status != COVEY_OK ? status : ended;
}

static covey_status pass_around_ring(const struct arguments *a)
{
    int rank = covey_rank(a->comm), ranks = covey_size(a->comm);
    return send_and_receive(a, (rank + 1) % ranks, (rank + ranks - 1) % ranks);
}

covey_status operation_call(const struct operation *operation, const struct arguments *a)
{
    switch (operation->kind) {
    case CALL_ALLREDUCE:
        return covey_allreduce(a->comm, a->send, a->recv, a->count, a->dtype, a->op, a->opts);
    case CALL_REDUCE:
        return covey_reduce(a->comm, a->send, a->recv, a->count, a->dtype, a->op, a->root, a->opts);
    case CALL_BROADCAST:
        return covey_broadcast(a->comm, a->send, a->recv, a->count, a->dtype, a->root, a->opts);
    case CALL_REDUCE_SCATTER:
        return covey_reduce_scatter(a->comm, a->send, a->recv, a->count, a->dtype, a->op, a->opts);
    case CALL_ALLGATHER:
        return covey_allgather(a->comm, a->send, a->recv, a->count, a->dtype, a->opts);
    case CALL_GATHER:
        return covey_gather(a->comm, a->send, a->recv, a->count, a->dtype, a->root, a->opts);
    case CALL_SCATTER:
        return covey_scatter(a->comm, a->send, a->recv, a->count, a->dtype, a->root, a->opts);
    case CALL_ALLTOALL:
        return covey_alltoall(a->comm, a->send, a->recv, a->count, a->dtype, a->opts);
    case CALL_BARRIER:
        return covey_barrier(a->comm, a->opts);
    case CALL_REDUCE_SCATTERV:
        return covey_reduce_scatterv(a->comm, a->send, a->recv, a->counts, NULL, a->dtype, a->op,
                                     a->opts);
    case CALL_ALLGATHERV:
        return covey_allgatherv(a->comm, a->send, a->recv, a->counts, NULL, a->dtype, a->opts);
    case CALL_GATHERV:
        return covey_gatherv(a->comm, a->send, a->count, a->recv, a->counts, NULL, a->dtype,
                             a->root, a->opts);
    case CALL_SCATTERV:
        return covey_scatterv(a->comm, a->send, a->counts, NULL, a->recv, a->count, a->dtype,
                              a->root, a->opts);
    case CALL_ALLTOALLV:
        return covey_alltoallv(a->comm, a->send, a->counts, NULL, a->recv, a->counts, NULL,
                               a->dtype, a->opts);
    default:
        return pass_around_ring(a);
    }
}

double operation_bus_factor(const struct operation *operation, int ranks)
{
    double share = operation->traits & BUS_OTHERS_SHARE ? (double)(ranks - 1) / ranks : 1;
    return operation->traits & BUS_TWICE ? 2 * share : share;
}
