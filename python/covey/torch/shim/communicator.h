/* A covey_comm that threads share, and whose failures are DistBackendErrors in global ranks. */
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <covey.h>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "waiting.h"

namespace covey
{

/* Each rank's number in the world. Empty for the world itself. */
using Ranks = std::vector<uint64_t>;

[[noreturn]] void fail(const std::string &sentence);

/* The configuration of a communicator that is about to be made. It refers to `name`. */
covey_config configure(const std::string &name, milliseconds timeout, int device = COVEY_HOST);

class Communicator
{
  public:
    /* Keeps the handle valid through a call, whatever other threads do. */
    using Lease = std::shared_ptr<covey_comm>;
    using Maker = std::function<covey_status(covey_comm **)>;

    /* Null if `maker` succeeds with no communicator. `parent` numbers the ranks of its errors. */
    static std::shared_ptr<Communicator> make(const Maker &maker, Ranks ranks,
                                              const Communicator *parent = nullptr);
    static std::shared_ptr<Communicator> from_store(c10d::Store &store, const std::string &prefix,
                                                    int rank, int size, const covey_config &config,
                                                    Ranks ranks);
    /* For the end of the process. It also ends the calls that other threads are in. */
    static void close_all();

    Communicator(covey_comm *comm, Ranks ranks);

    const int rank, size;
    Ranks ranks;
    /* Held to issue a collective. A signal handler may issue one while its thread waits. */
    std::recursive_mutex issuing;
    std::atomic<uint64_t> windows_made{0};

    /* Once it is closed the first throws, and the second gives null. */
    Lease lease() const;
    Lease try_lease() const;
    bool is_open() const;
    Ranks::value_type global(int rank) const;

    /* This thread's last error. `remark` is added to a mismatch. */
    std::exception_ptr failure(covey_status status, const std::string &remark = "") const;
    void check(covey_status status) const;
    /* These three still tell of a failure once it is closed. */
    covey_status status() const;
    std::exception_ptr find_failure(const std::string &remark = "") const;
    /* Throws if it has failed. */
    void verify() const;
    /* Whether the user has been given its failure. */
    bool has_reported() const;
    /* Such as "; rank 2 is absent, rank 5 is dead". Empty if all are well. */
    std::string describe_the_unwell() const;

    void revoke();
    /* It is destroyed once no call has a lease. */
    void close();

  private:
    mutable std::mutex mutex_;
    mutable std::atomic<bool> reported_{false};
    Lease comm_;
    covey_status final_status_ = COVEY_OK;
    std::exception_ptr final_failure_;
    std::weak_ptr<covey_comm> lent_; /* which outlives `close` while a call has a lease */
};

} // namespace covey
