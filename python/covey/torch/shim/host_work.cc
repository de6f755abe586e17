#include <algorithm>
#include <condition_variable>
#include <deque>
#include <thread>

#include <unistd.h>

#include <c10/core/StreamGuard.h>
#include <c10/util/thread_name.h>

#include "streams.h"
#include "work.h"

namespace covey
{

static thread_local bool on_concluding_thread;

/* Covey's notices may not block, while freeing a tensor or completing a future may need the GIL.
 * So notices pass their work to this thread. It is never freed, and a forked child gets its own. */
class Concluder
{
  public:
    static Concluder &get()
    {
        static std::atomic<Concluder *> current{new Concluder};
        if (current.load()->process_ != getpid())
            current = new Concluder;
        return *current;
    }

    void post(c10::intrusive_ptr<HostWork> work)
    {
        std::lock_guard lock(mutex_);
        if (!std::exchange(started_, true))
            std::thread(&Concluder::serve, this).detach();
        queue_.push_back(std::move(work));
        unfinished_++;
        posted_.notify_one();
    }

    bool is_idle() const
    {
        return unfinished_ == 0;
    }

  private:
    c10::intrusive_ptr<HostWork> take()
    {
        std::unique_lock lock(mutex_);
        posted_.wait(lock, [this] { return !queue_.empty(); });
        c10::intrusive_ptr<HostWork> work = std::move(queue_.front());
        queue_.pop_front();
        return work;
    }

    [[noreturn]] void serve()
    {
        c10::setThreadName("covey-futures");
        on_concluding_thread = true;
        for (;; unfinished_--) {
            c10::intrusive_ptr<HostWork> work = take();
            work->drive(std::unique_lock(work->driving_), HostWork::Manner::WAIT);
            if (Future future = work->pending_future())
                work->settle(future);
        }
    }

    const pid_t process_ = getpid();
    std::mutex mutex_;
    std::condition_variable posted_;
    std::deque<c10::intrusive_ptr<HostWork>> queue_;
    std::atomic<size_t> unfinished_{0};
    bool started_ = false;
};

bool HostWork::is_concluding_thread()
{
    return on_concluding_thread;
}

void HostWork::flush()
{
    Waiting waiting(milliseconds(10000));
    while (!Concluder::get().is_idle() && waiting.pause())
        continue;
}

WorkHandle HostWork::start(Operation &&operation, std::shared_ptr<Communicator> comm,
                           uint64_t sequence, std::vector<covey_request *> requests)
{
    auto work = c10::make_intrusive<HostWork>(std::move(operation), std::move(comm), sequence);
    work->requests_ = std::move(requests);
    if (work->drive(std::unique_lock(work->driving_), Manner::LOOK))
        return work;
    std::lock_guard driving(work->driving_);
    work->unnoticed_ = work->requests_.size() - work->collected_;
    HostWork *kept = c10::intrusive_ptr<HostWork>(work).release(); /* by the last notice */
    for (size_t i = work->collected_; i < work->requests_.size(); i++)
        covey_request_notify(work->requests_[i], notice, kept);
    return work;
}

void HostWork::notice(void *argument, covey_status)
{
    auto *work = static_cast<HostWork *>(argument);
    if (--work->unnoticed_ == 0)
        Concluder::get().post(c10::intrusive_ptr<HostWork>::reclaim(work));
}

bool HostWork::has_ended() const
{
    std::lock_guard lock(mutex_);
    return completed_;
}

bool HostWork::drive(std::unique_lock<std::mutex> driving, Manner manner)
{
    if (!driving || has_ended())
        return has_ended();
    for (; collected_ < requests_.size(); collected_++) {
        waiter_ = std::this_thread::get_id();
        covey_status status =
            (manner == Manner::WAIT ? covey_wait : covey_test)(requests_[collected_]);
        waiter_ = std::thread::id();
        if (status == COVEY_PENDING)
            return false;
        if (status != COVEY_OK && !failure_)
            failure_ = comm_->failure(status, operation_.describe_tensor(comm_->global(rank_)));
    }
    try {
        if (!failure_)
            deliver();
    } catch (...) {
        failure_ = std::current_exception();
    }
    /* These are let go of with no lock held, since that may take the GIL. */
    Tensors inputs = std::move(operation_.inputs), held = std::move(operation_.held);
    auto forerunners = std::move(operation_.forerunners);
    finish(failure_);
    driving.unlock();
    return true;
}

/* The result is in place for every stream once the work has ended. */
void HostWork::deliver()
{
    if (!operation_.is_on_gpu() || !operation_.has_copies())
        return operation_.copy_out();
    c10::Stream stream = delivery_stream(*operation_.device);
    c10::StreamGuard guard(stream);
    operation_.copy_out();
    stream.synchronize();
}

void HostWork::settle(const Future &future)
{
    if (failure_)
        future->setError(failure_);
    else
        future->markCompleted(operation_.results);
}

Future HostWork::pending_future() const
{
    std::lock_guard lock(mutex_);
    return future_ && !future_->completed() ? future_ : Future();
}

Future HostWork::getFuture()
{
    std::lock_guard lock(mutex_);
    if (!future_) {
        future_ = make_future();
        if (completed_)
            settle(future_);
    }
    return future_;
}

bool HostWork::isCompleted()
{
    return waiter_ != std::this_thread::get_id() &&
           drive(std::unique_lock(driving_, std::try_to_lock), Manner::LOOK);
}

bool HostWork::wait(milliseconds timeout)
{
    if (waiter_ == std::this_thread::get_id())
        fail("a signal handler cannot wait for the work whose wait it has interrupted");
    if (!has_ended()) {
        Waiting waiting(timeout);
        for (bool ended = false; !ended;) {
            std::unique_lock driving(driving_, std::try_to_lock);
            bool drives = driving.owns_lock();
            ended = drive(std::move(driving), Manner::WAIT);
            if (!ended && (drives || !waiting.pause()))
                give_up(waiting, timeout);
        }
        waiting.rethrow();
    }
    catch_up_future(timeout);
    if (failure_)
        std::rethrow_exception(failure_);
    return true;
}

/* A caller may look at the future next. But an earlier callback may be waiting for that caller, or
 * be that caller, and later callbacks must not overtake it. */
void HostWork::catch_up_future(milliseconds timeout)
{
    constexpr milliseconds patience(1000);
    Future future = pending_future();
    if (!future || on_concluding_thread)
        return;
    Waiting waiting(timeout.count() > 0 ? std::min(timeout, patience) : patience);
    while (!future->completed() && waiting.pause())
        continue;
    waiting.rethrow();
}

void HostWork::blockCurrentStream()
{
    wait(kNoTimeout);
}

int HostWork::sourceRank() const
{
    if (!operation_.source)
        fail("only the work of a receive has a source rank");
    if (!has_ended())
        fail("a receive knows its source only once it has ended; wait for it first");
    return *operation_.source;
}

} // namespace covey
