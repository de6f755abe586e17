/* How a thread of Python's waits: without the GIL, and on the main thread with an ear for signals.
 */
#pragma once

#include <chrono>
#include <exception>

#include <Python.h>

namespace covey
{

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

/* Covey's waits on this thread end early, while one of these lives, once a signal handler has
 * raised or the limit has passed. */
class Waiting
{
  public:
    /* A limit of zero is none. */
    explicit Waiting(milliseconds limit = {});
    ~Waiting();
    Waiting(const Waiting &) = delete;
    Waiting &operator=(const Waiting &) = delete;

    /* For waits that poll: sleeps a moment, and gives false once it is time to give up. */
    bool pause();
    bool is_interrupted() const;
    /* Throws what a signal handler has raised, if anything. */
    void rethrow() const;

  private:
    static int check(void *waiting);
    bool is_over();

    PyThreadState *thread_;
    Waiting *outer_;
    Clock::time_point deadline_, polling_since_, next_check_;
    std::exception_ptr raised_;
};

} // namespace covey
