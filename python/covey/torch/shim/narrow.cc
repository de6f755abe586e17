#include "narrow.h"

namespace covey
{

thread_local Narrowing Narrowing::chosen;

void Narrowing::fill(covey_opts &opts) const
{
    opts.wire = wire;
    opts.seed = seed;
    opts.seed_offset = offset ? static_cast<const uint64_t *>(offset->data_ptr()) : nullptr;
}

/* The seeds of different calls lie far apart, so counting up from each reaches no other. */
void Narrowing::advance() const
{
    if (!offset)
        return;
    at::AutoDispatchBelowADInplaceOrView unrecorded;
    offset->add_(1);
}

} // namespace covey
