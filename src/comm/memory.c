/* The public calls on memory for windows. */
#include "base/error.h"
#include "comm/options.h"
#include "window/block.h"

covey_status covey_mem_alloc(int device, size_t bytes, void **out)
{
    if (!out)
        return error_set(COVEY_ERR_ARGUMENT, "%s: `out` is NULL", __func__);
    TRY(options_check_device(device));
    return blocks_lend(device, bytes, out);
}

covey_status covey_mem_free(void *memory)
{
    return memory ? blocks_take_back(memory) : COVEY_OK;
}

covey_status covey_mem_trim(void)
{
    blocks_trim();
    return COVEY_OK;
}
