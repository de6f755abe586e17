#include "waiting.h"

#include <algorithm>
#include <thread>

#include <sys/syscall.h>
#include <unistd.h>

#include <covey.h>
#include <pybind11/pybind11.h>

namespace covey
{

static thread_local Waiting *innermost_wait;

Waiting::Waiting(milliseconds limit)
    : thread_(Py_IsInitialized() && PyGILState_Check() ? PyEval_SaveThread() : nullptr),
      outer_(innermost_wait),
      deadline_(limit.count() > 0 ? Clock::now() + limit : Clock::time_point::max())
{
    innermost_wait = this;
    covey_set_interrupt(check, this);
}

Waiting::~Waiting()
{
    innermost_wait = outer_;
    covey_set_interrupt(outer_ ? check : nullptr, outer_);
    if (thread_)
        PyEval_RestoreThread(thread_);
}

int Waiting::check(void *waiting)
{
    return static_cast<Waiting *>(waiting)->is_over();
}

bool Waiting::is_over()
{
    /* Handlers run on the main thread alone, and Python ends others that ask for the GIL at exit.
     */
    if (!raised_ && Py_IsInitialized() && syscall(SYS_gettid) == getpid()) {
        pybind11::gil_scoped_acquire gil;
        if (PyErr_CheckSignals() < 0)
            raised_ = std::make_exception_ptr(pybind11::error_already_set());
    }
    return raised_ || Clock::now() >= deadline_;
}

bool Waiting::pause()
{
    constexpr milliseconds check_every(50), longest_sleep(1);
    Clock::time_point now = Clock::now();
    if (polling_since_ == Clock::time_point()) {
        polling_since_ = now;
        next_check_ = now + check_every;
    }
    if (now >= std::min(next_check_, deadline_)) {
        if (is_over())
            return false;
        next_check_ = now + check_every;
    }
    std::this_thread::sleep_for(
        std::min<Clock::duration>((now - polling_since_) / 16, longest_sleep));
    return true;
}

bool Waiting::is_interrupted() const
{
    return raised_ != nullptr;
}

void Waiting::rethrow() const
{
    if (raised_)
        std::rethrow_exception(raised_);
}

} // namespace covey
