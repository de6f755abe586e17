#include "comm/options.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/gpu.h"
#include "trace/trace.h"

#define LARGEST_STRUCT 4096
#define KNOWN_FLAGS ((uint64_t)COVEY_SCALE_IS_ELEMENT)

static covey_status read_struct(const void *given, void *out, size_t known, const char *type,
                                const char *macro)
{
    memset(out, 0, known);
    if (!given)
        return COVEY_OK;
    size_t size = *(const size_t *)given;
    if (size < sizeof size || size > LARGEST_STRUCT || size % sizeof(int32_t))
        return error_set(COVEY_ERR_ARGUMENT,
                         "%s.struct_size is %zu; set it with %s(...) or %s_INIT", type, size, macro,
                         macro);
    for (size_t offset = known; offset < size; offset++)
        if (((const char *)given)[offset])
            return error_set(COVEY_ERR_UNSUPPORTED,
                             "%s has a field at byte %zu that this version of Covey does not know",
                             type, offset);
    memcpy(out, given, min_size(size, known));
    return COVEY_OK;
}

static covey_status check_timeout(int64_t timeout_ms)
{
    if (timeout_ms >= COVEY_NEVER)
        return COVEY_OK;
    return error_set(COVEY_ERR_ARGUMENT,
                     "timeout_ms is %" PRId64
                     "; give milliseconds, 0 for the default or COVEY_NEVER",
                     timeout_ms);
}

int64_t options_timeout(int64_t timeout_ms, int64_t fallback)
{
    if (timeout_ms == 0)
        return fallback;
    return timeout_ms < 0 || timeout_ms > FOREVER / MILLISECOND ? FOREVER
                                                                : timeout_ms * MILLISECOND;
}

covey_status options_read_opts(const covey_opts *given, covey_opts *out)
{
    TRY(read_struct(given, out, sizeof *out, "covey_opts", "COVEY_OPTS"));
    if (out->flags & ~KNOWN_FLAGS)
        return error_set(COVEY_ERR_UNSUPPORTED,
                         "covey_opts.flags has the bits %#" PRIx64
                         ", which this version of Covey does not know",
                         out->flags & ~KNOWN_FLAGS);
    if (out->persistent && !out->request)
        return error_set(COVEY_ERR_ARGUMENT, "a persistent call needs `request` to hold it");
    return check_timeout(out->timeout_ms);
}

covey_status options_check_device(int device)
{
    if (device != COVEY_HOST && !device_is_gpu(device))
        return error_set(COVEY_ERR_ARGUMENT,
                         "device is %d; give COVEY_HOST or " GPU_MACRO_NAME "(n)", device);
    return COVEY_OK;
}

covey_status options_read_config(const covey_config *given, covey_config *out)
{
    TRY(read_struct(given, out, sizeof *out, "covey_config", "COVEY_CONFIG"));
    if (out->name && strnlen(out->name, TRACE_NAME_MAX) == TRACE_NAME_MAX)
        return error_set(COVEY_ERR_ARGUMENT, "the communicator's name is longer than %d bytes",
                         TRACE_NAME_MAX - 1);
    if (out->device)
        TRY(options_check_device(out->device));
    if (out->reproducible < COVEY_OFF || out->reproducible > 1)
        return error_set(COVEY_ERR_ARGUMENT, "reproducible is %d; give 1, COVEY_OFF or 0",
                         (int)out->reproducible);
    return check_timeout(out->timeout_ms);
}

covey_status options_read_store(const covey_store *given, covey_store *out)
{
    return read_struct(given, out, sizeof *out, "covey_store", "COVEY_STORE");
}
