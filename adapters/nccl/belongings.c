/* What a program hangs on a communicator: PreMulSum operators and registered buffers. */
#include <stdlib.h>
#include <string.h>

#include "nccl/call.h"
#include "nccl/window.h"

/* ---- Operators ---- */

/* Each handle numbers its operators from a base of its own, so that another's is refused. */
#define MOST_FACTORS 0x10000

static int first_operator(const struct nccl_comm *comm)
{
    return (int)((uintptr_t)comm / sizeof *comm % (INT_MAX / MOST_FACTORS - 1) + 1) * MOST_FACTORS;
}

struct factor *factor_find(struct nccl_comm *comm, int op)
{
    size_t index = (size_t)op - (size_t)first_operator(comm);
    if (index < comm->n_factors && comm->factors[index].in_use)
        return &comm->factors[index];
    error_describe("the op is %d, which is neither NCCL's nor one of this communicator's", op);
    return NULL;
}

static ncclResult_t add_factor(struct nccl_comm *comm, struct factor factor, int *out)
{
    size_t index = 0;
    while (index < comm->n_factors && comm->factors[index].in_use)
        index++;
    if (index == MOST_FACTORS)
        return FAIL(ncclInvalidUsage, "the communicator has %d operators already", MOST_FACTORS);
    if (index == comm->n_factors) {
        struct factor *factors = realloc(comm->factors, (index + 1) * sizeof *factors);
        if (!factors)
            return error_no_memory();
        comm->factors = factors;
        comm->n_factors++;
    }
    comm->factors[index] = factor;
    *out = first_operator(comm) + (int)index;
    return ncclSuccess;
}

ncclResult_t ncclRedOpCreatePreMulSum(int *out, const void *scalar, int type, int residence,
                                      ncclComm_t comm)
{
    NEED(out);
    NEED(scalar);
    TRY(type_check(type));
    struct factor factor = {.type = type, .in_use = true};
    if (residence == ncclScalarHostImmediate)
        memcpy(&factor.value, scalar, type_size(type));
    else if (residence == ncclScalarDevice)
        factor.far = scalar;
    else
        return FAIL(ncclInvalidArgument, "the scalar's residence is %d; give 0 or 1", residence);
    TRY(comm_lock(comm, NEED_READY));
    ncclResult_t result = add_factor(comm, factor, out);
    comm_unlock(comm);
    return result;
}

ncclResult_t ncclRedOpDestroy(int op, ncclComm_t comm)
{
    TRY(comm_lock(comm, NEED_OPEN));
    struct factor *factor = factor_find(comm, op);
    if (factor)
        factor->in_use = false;
    comm_unlock(comm);
    return factor ? ncclSuccess : ncclInvalidArgument;
}

/* ---- Buffers, which Covey serves alike whether they are registered or not ---- */

ncclResult_t ncclCommRegister(ncclComm_t comm, void *buffer, size_t bytes, void **out)
{
    NEED(out);
    if (bytes)
        NEED(buffer);
    TRY(comm_lock(comm, NEED_READY));
    struct registration *registration = malloc(sizeof *registration);
    if (registration) {
        registration->next = comm->registrations;
        *out = comm->registrations = registration;
    }
    comm_unlock(comm);
    return registration ? ncclSuccess : error_no_memory();
}

/* Before an abort, PyTorch passes its windows here too. */
ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle)
{
    TRY(comm_lock(comm, NEED_OPEN));
    struct registration **link = &comm->registrations;
    while (*link && *link != handle)
        link = &(*link)->next;
    struct registration *found = *link;
    if (found)
        *link = found->next;
    comm_unlock(comm);
    bool is_known = found || !handle || window_remove(handle, comm);
    free(found);
    return is_known ? ncclSuccess
                    : FAIL(ncclInvalidUsage, "the handle is not registered with this communicator");
}
