#include "exec/caching.h"

#include "base/cpu.h"
#include "reduce/reduce.h"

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

static unsigned hints_for(const struct topo *topo, enum streaming streaming, size_t input,
                          size_t output)
{
    bool streams = streaming ? streaming == STREAMING_ON : caching_is_outgrown(topo, input, output);
    return streams ? COMBINE_STREAM_LAST : 0;
}

/* An allreduce in place has just read the lines that it writes. A plain store then costs no fetch,
 * and a streaming one has to evict them first. */
struct output_hints caching_hints(const struct topo *topo, const struct call *call,
                                  enum streaming streaming)
{
    size_t width = dtype_size(call->signature.dtype), output = call->output_layout.total * width;
    return (struct output_hints){
        hints_for(topo, streaming, call->input_layout.total * width, output),
        call->signature.kind == CALL_ALLREDUCE ? 0 : hints_for(topo, streaming, 0, output)};
}
