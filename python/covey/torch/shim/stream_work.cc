#include <c10/core/StreamGuard.h>
#include <c10/util/env.h>

#include "streams.h"
#include "work.h"

namespace covey
{

bool waits_block()
{
    static const bool blocks = c10::utils::check_env("TORCH_NCCL_BLOCKING_WAIT") == true;
    return blocks;
}

StreamWork::StreamWork(Operation &&operation, std::shared_ptr<Communicator> comm,
                       std::shared_ptr<Communicator> other, uint64_t sequence, c10::Stream origin,
                       c10::Stream stream, std::shared_ptr<c10::Event> end)
    : Work(std::move(operation), std::move(comm), sequence), other_(std::move(other)),
      origin_(origin), stream_(stream), end_(std::move(end)), joined_(origin == stream)
{
    finish(); /* the profiler's range is the time to enqueue */
}

/* The allocator may give a freed tensor's memory to `origin_` at once, unless it is told. */
StreamWork::~StreamWork()
{
    for (const Tensors *tensors : {&operation_.inputs, &operation_.results, &operation_.held})
        for (const Tensor &tensor : *tensors)
            if (!joined_ && tensor.is_cuda())
                cuda().recordDataPtrOnStream(tensor.storage().data_ptr(), stream_);
}

bool StreamWork::isCompleted()
{
    return end_->query();
}

bool StreamWork::isSuccess() const
{
    return comm_->status() == COVEY_OK && (!other_ || other_->status() == COVEY_OK);
}

std::exception_ptr StreamWork::exception() const
{
    if (comm_->status() != COVEY_OK)
        return comm_->find_failure(operation_.describe_tensor(comm_->global(rank_)));
    return other_ ? other_->find_failure() : nullptr;
}

void StreamWork::synchronize()
{
    c10::Stream current = cuda().getStream(stream_.device());
    end_->block(current);
    Tensors inputs, held;
    std::lock_guard lock(mutex_);
    if (current == origin_) {
        joined_ = true;
        inputs.swap(operation_.inputs);
        held.swap(operation_.held);
    }
}

void StreamWork::blockCurrentStream()
{
    synchronize();
}

bool StreamWork::wait(milliseconds timeout)
{
    if ((timeout != kNoTimeout || waits_block()) && !is_capturing(origin_)) {
        Waiting waiting(timeout);
        while (!end_->query())
            if (!waiting.pause())
                give_up(waiting, timeout);
    }
    std::exception_ptr failure = exception();
    synchronize();
    if (failure)
        std::rethrow_exception(failure);
    return true;
}

/* It is complete at once, and whoever uses its value waits for the stream. */
Future StreamWork::getFuture()
{
    std::lock_guard lock(mutex_);
    if (!future_) {
        c10::StreamGuard guard(stream_);
        future_ = make_future();
        future_->markCompleted(operation_.results);
    }
    return future_;
}

} // namespace covey
