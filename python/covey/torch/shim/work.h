/* The two kinds of c10d::Work: calls that end on the host, and calls that a CUDA stream carries. */
#pragma once

#include <thread>

#include <c10/core/Event.h>

#include "operation.h"

namespace covey
{

using WorkHandle = c10::intrusive_ptr<c10d::Work>;
using Future = c10::intrusive_ptr<c10::ivalue::Future>;

/* What the two share. */
class Work : public c10d::Work
{
  public:
    Work(Operation &&operation, std::shared_ptr<Communicator> comm, uint64_t sequence);

    Tensors result() override;
    uint64_t getSequencenumber() const override;
    void abort() override;

  protected:
    Future make_future() const;
    [[noreturn]] void give_up(const Waiting &waiting, milliseconds limit) const;

    Operation operation_;
    const std::shared_ptr<Communicator> comm_;
    const uint64_t sequence_;
};

/* Requests. Whoever waits for the work concludes it; if nobody does, a thread of the shim's. Only
 * that thread completes a pending future, so that callbacks run in the order of their work. */
class HostWork : public Work
{
  public:
    /* With no requests, it has ended. */
    static WorkHandle start(Operation &&operation, std::shared_ptr<Communicator> comm,
                            uint64_t sequence, std::vector<covey_request *> requests);
    /* Whether this is that thread, which runs the callbacks of futures. */
    static bool is_concluding_thread();
    /* Lets that thread finish, at the end of the process. */
    static void flush();

    using Work::Work;

    bool isCompleted() override;
    bool wait(milliseconds timeout) override;
    void blockCurrentStream() override;
    int sourceRank() const override;
    Future getFuture() override;

  private:
    friend class Concluder;
    enum class Manner { LOOK, WAIT };

    static void notice(void *argument, covey_status);
    bool has_ended() const;
    /* Gives whether it has ended. `driving` is a lock on `driving_`. */
    bool drive(std::unique_lock<std::mutex> driving, Manner manner);
    void deliver();
    void settle(const Future &future);
    /* Its future, if that is not yet complete. One made after the end is completed by its maker. */
    Future pending_future() const;
    void catch_up_future(milliseconds timeout);

    std::mutex driving_; /* guards the next three */
    std::vector<covey_request *> requests_;
    size_t collected_ = 0;
    std::exception_ptr failure_;
    std::atomic<std::thread::id> waiter_{}; /* who is in covey_wait, where signal handlers run */
    std::atomic<size_t> unnoticed_{0};
    Future future_;
};

/* Whether TORCH_NCCL_BLOCKING_WAIT asks that waits for a stream hold up the host. */
bool waits_block();

/* As with NCCL, waiting orders the current stream behind the calls and does not hold up the host.
 */
class StreamWork : public Work
{
  public:
    /* The calls are on `stream`, up to `end`. Their tensors were in use on `origin`. `other` is the
     * group's second communicator, if that has had calls on streams too. */
    StreamWork(Operation &&operation, std::shared_ptr<Communicator> comm,
               std::shared_ptr<Communicator> other, uint64_t sequence, c10::Stream origin,
               c10::Stream stream, std::shared_ptr<c10::Event> end);
    ~StreamWork() override;

    bool isCompleted() override;
    bool isSuccess() const override;
    std::exception_ptr exception() const override;
    bool wait(milliseconds timeout) override;
    void synchronize() override;
    void blockCurrentStream() override;
    Future getFuture() override;

  private:
    const std::shared_ptr<Communicator> other_;
    const c10::Stream origin_, stream_;
    const std::shared_ptr<c10::Event> end_;
    bool joined_ = false; /* `origin_` waits for `end_` */
    Future future_;
};

} // namespace covey
