/* All that there is of the ofi link in a build that lacked libfabric's headers. */
#include "base/error.h"
#include "rail/ofi/ofi.h"

covey_status ofi_find(const struct params *params, const struct adapters *adapters,
                      enum reach reach, struct fabric *out, struct nic nics[NICS_MOST], int *count)
{
    (void)params, (void)adapters, (void)reach, (void)out, (void)nics, (void)count;
    return error_set(COVEY_ERR_UNSUPPORTED,
                     "Covey was built without libfabric's headers; install them (libfabric-dev or "
                     "libfabric-devel) and build it again");
}
