#include <stdlib.h>

#include "base/error.h"
#include "device/cuda/driver.h"

struct courier {
    struct cuda_device device; /* with a context, and no kernels */
    void *stream;
};

covey_status device_owner_of(const void *address, int *ordinal)
{
    TRY(driver_load());
    struct location location = device_locate(address);
    *ordinal = location.ordinal;
    if (location.kind != MEMORY_DEVICE && location.kind != MEMORY_MANAGED)
        return error_set(COVEY_ERR_ARGUMENT, "%p is not in the memory of a GPU", address);
    return COVEY_OK;
}

covey_status courier_open(int ordinal, struct courier **out)
{
    struct courier *courier = calloc(1, sizeof *courier);
    if (!courier)
        return error_no_memory();
    courier->device.facts.ordinal = ordinal;
    covey_status status = DRIVER(DevicePrimaryCtxRetain, &courier->device.context, ordinal);
    if (status == COVEY_OK) {
        struct device_scope scope = device_enter(&courier->device.facts);
        status = device_stream_make(&courier->stream);
        device_leave(scope);
    }
    if (status == COVEY_OK)
        *out = courier;
    else
        courier_close(courier);
    return status;
}

void courier_close(struct courier *courier)
{
    if (courier && courier->device.context) {
        struct device_scope scope = device_enter(&courier->device.facts);
        device_stream_destroy(courier->stream);
        device_leave(scope);
        driver.DevicePrimaryCtxRelease(courier->device.facts.ordinal);
    }
    free(courier);
}

covey_status courier_copy(struct courier *courier, void *to, const void *from, size_t bytes)
{
    struct device_scope scope = device_enter(&courier->device.facts);
    covey_status status = device_copy(courier->stream, to, from, bytes);
    if (status == COVEY_OK)
        status = device_stream_drain(courier->stream);
    device_leave(scope);
    return status;
}
