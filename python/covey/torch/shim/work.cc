#include "work.h"

#include <ATen/record_function.h>

namespace covey
{

static std::optional<Tensors> profiled_tensors(const Operation &operation)
{
    if (!at::hasCallbacks())
        return std::nullopt;
    return operation.profiled();
}

Work::Work(Operation &&operation, std::shared_ptr<Communicator> comm, uint64_t sequence)
    : c10d::Work(comm ? comm->rank : -1, operation.type,
                 at::hasCallbacks() ? operation.title : nullptr, profiled_tensors(operation)),
      operation_(std::move(operation)), comm_(std::move(comm)), sequence_(sequence)
{
}

Tensors Work::result()
{
    return operation_.results;
}

uint64_t Work::getSequencenumber() const
{
    return sequence_;
}

void Work::abort()
{
    if (comm_)
        comm_->revoke();
}

Future Work::make_future() const
{
    std::vector<c10::Device> devices;
    if (operation_.is_on_gpu())
        devices.push_back(*operation_.device);
    return c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), devices);
}

void Work::give_up(const Waiting &waiting, milliseconds limit) const
{
    waiting.rethrow();
    fail(c10::str("the wait for ", operation_.name(), " timed out after ", limit.count(), " ms",
                  comm_->describe_the_unwell()));
}

} // namespace covey
