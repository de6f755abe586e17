#include "exec/caching.h"

#include "base/cpu.h"

/* A virtual machine reports the whole socket's cache, of which it gets a part. */
#define TRUSTED_CACHE (32 * MIB)

bool caching_is_outgrown(const struct topo *topo, size_t input, size_t output)
{
    size_t own = topo->core_cache * (size_t)max_size((size_t)topo->threads, 1);
    if (cpu_has_mesh()) /* where the output would only push the input out */
        return input + output >= own && output >= own / 16;
    size_t share = min_size(topo->shared_cache / 2, TRUSTED_CACHE) /
                   divide_up((size_t)topo->ranks, (size_t)topo->machines);
    return output >= max_size(2 * own, share);
}
