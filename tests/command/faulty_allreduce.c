/* Linked into a copy of the command: on rank 1, a float32 allreduce gets its last element wrong:
 * a sum by its last bit, and an average by a factor of 2. */
#include "covey.h"

__typeof__(covey_allreduce) __real_covey_allreduce, __wrap_covey_allreduce;

covey_status __wrap_covey_allreduce(covey_comm *comm, const void *send, void *recv, size_t count,
                                    covey_dtype dtype, covey_op op, const covey_opts *opts)
{
    covey_status status = __real_covey_allreduce(comm, send, recv, count, dtype, op, opts);
    if (dtype == COVEY_FLOAT32 && count && covey_rank(comm) == 1)
        ((uint32_t *)recv)[count - 1] ^= op == COVEY_AVG ? 1U << 23 : 1;
    return status;
}
