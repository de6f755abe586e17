/* Memory that windows can share. */
#include "nccl/error.h"
#include "nccl/gpu.h"

ncclResult_t ncclMemAlloc(void **out, size_t bytes)
{
    NEED(out);
    *out = NULL;
    if (!bytes)
        return ncclSuccess;
    return error_from(covey_mem_alloc(gpu_in_covey(gpu_current()), bytes, out));
}

/* NCCL's programs have pools of their own, and free memory to have it for something else. */
ncclResult_t ncclMemFree(void *memory)
{
    TRY(error_from(covey_mem_free(memory)));
    return error_from(covey_mem_trim());
}
