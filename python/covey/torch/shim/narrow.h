/* The narrow wire of the collectives that this thread starts. c10d's options have no room for one,
 * so covey.torch chooses it around a call of torch.distributed. */
#pragma once

#include "operation.h"

namespace covey
{

struct Narrowing {
    static thread_local Narrowing chosen;

    int32_t wire = 0; /* a covey_dtype, or 0 for none */
    uint64_t seed = 0;
    std::optional<Tensor> offset; /* one int64 on the GPU, for a call that is being captured */

    void fill(covey_opts &opts) const;
    /* On the call's own stream and behind it, so that the word never changes while it is read. */
    void advance() const;
};

} // namespace covey
