/* A group's life, from meeting to shutdown. */
#include "backend.h"

#include <algorithm>
#include <random>

#include "debug.h"
#include "streams.h"

namespace covey
{

static std::string random_handle()
{
    std::random_device dice;
    return c10::str("covey-", dice(), "-", dice(), "-", dice());
}

Backend::Backend(const Store &store, int rank, int size, milliseconds timeout, std::string name,
                 Ranks ranks, bool deferred)
    : c10d::Backend(rank, size), name_(std::move(name)), store_(store), handle_(random_handle()),
      timeout_(timeout)
{
    if (deferred)
        return;
    state_.host = Communicator::from_store(*store, "covey", rank, size, configure(name_, timeout),
                                           std::move(ranks));
    show_in_debug_server(name_, state_.host);
}

Backend::Backend(std::shared_ptr<Communicator> host, std::string name, milliseconds timeout)
    : c10d::Backend(host->rank, host->size), name_(std::move(name)), timeout_(timeout)
{
    state_.host = std::move(host);
    show_in_debug_server(name_, state_.host);
}

Backend::State Backend::state() const
{
    std::lock_guard lock(mutex_);
    return state_;
}

std::shared_ptr<Communicator> Backend::host() const
{
    std::lock_guard lock(mutex_);
    if (!state_.host)
        fail("this process group has no members until it is reconfigured");
    return state_.host;
}

const std::string Backend::getBackendName() const
{
    return "covey";
}

Backend::Settings Backend::getBackendOptions()
{
    auto settings = c10::make_intrusive<Options>("covey", timeout_.load());
    settings->group_name = getGroupUid();
    if (auto comm = state().host)
        settings->global_ranks_in_group = comm->ranks;
    return settings;
}

void Backend::setTimeout(milliseconds timeout)
{
    timeout_ = timeout;
}

/* All ranks count from zero. */
void Backend::setSequenceNumberForGroup()
{
}

uint64_t Backend::getSequenceNumberForGroup()
{
    return sequence_;
}

static covey_status status_of(const std::shared_ptr<Communicator> &comm)
{
    return comm ? comm->status() : COVEY_OK;
}

c10d::ErrorType Backend::getError()
{
    State now = state();
    switch (status_of(now.gpu) != COVEY_OK ? status_of(now.gpu) : status_of(now.host)) {
    case COVEY_OK:
        return c10d::ErrorType::SUCCESS;
    case COVEY_ERR_TIMEOUT:
        return c10d::ErrorType::TIMEOUT;
    case COVEY_ERR_PEER_LOST:
    case COVEY_ERR_REVOKED:
        return c10d::ErrorType::REMOTE_ERROR;
    default:
        return c10d::ErrorType::COMM_ERROR;
    }
}

bool Backend::has_failed() const
{
    State now = state();
    return status_of(now.host) != COVEY_OK || status_of(now.gpu) != COVEY_OK;
}

/* ---- Waiting for earlier work ---- */

void Backend::remember(const WorkHandle &collective)
{
    auto is_gone = [](const auto &work) { return work.expired(); };
    std::lock_guard lock(mutex_);
    if (remembered_.size() == remembered_.capacity())
        remembered_.erase(std::remove_if(remembered_.begin(), remembered_.end(), is_gone),
                          remembered_.end());
    remembered_.emplace_back(collective);
}

std::vector<WorkHandle> Backend::remembered() const
{
    std::vector<WorkHandle> living;
    std::lock_guard lock(mutex_);
    for (const auto &work : remembered_)
        if (WorkHandle held = work.lock())
            living.push_back(std::move(held));
    return living;
}

std::vector<std::shared_ptr<Communicator>> Backend::State::streaming() const
{
    std::vector<std::shared_ptr<Communicator>> all;
    if (gpu && gpu->is_open())
        all.push_back(gpu);
    if (has_streamed_messages && host->is_open())
        all.push_back(host);
    return all;
}

/* The current stream may be replaying a graph of ours, or running a kernel that uses a window. */
bool Backend::drain(Waiting &waiting)
{
    State now = state();
    if (!now.stream && !(now.gpu && now.gpu->windows_made))
        return true;
    c10::Stream current = cuda().getStream(*now.device);
    if (is_capturing(current))
        return true;
    for (const auto &end : {now.last_asynchronous, now.last_synchronous, mark(current)})
        while (end && !end->query())
            if (!waiting.pause())
                return false;
    return true;
}

void Backend::synchronize()
{
    Waiting waiting;
    drain(waiting);
    waiting.rethrow();
    for (const auto &comm : state().streaming())
        comm->verify();
}

void Backend::waitForPendingWorks()
{
    for (const WorkHandle &work : remembered())
        work->wait();
    synchronize();
}

/* ---- Ending ---- */

void Backend::revoke()
{
    State now = state();
    for (const auto &comm : {now.gpu, now.host})
        if (comm)
            comm->revoke();
}

void Backend::abort()
{
    revoke();
    shutdown();
}

/* Calls on streams have returned as if done, so they get their whole deadlines. */
void Backend::shutdown()
{
    wind_up(kNoTimeout);
}

/* Collectives on the host that nobody has waited for get some time, since peers may need them. A
 * failure on a stream may have spoilt results with no call having raised it, and this is the last
 * chance. */
void Backend::wind_up(milliseconds limit_for_streams)
{
    constexpr milliseconds patience(10000);
    State now = state();
    Waiting briefly(patience);
    for (const WorkHandle &work : remembered())
        while (!work->isCompleted() && briefly.pause())
            continue;
    Waiting waiting(limit_for_streams);
    std::exception_ptr unreported;
    for (const auto &comm : now.streaming()) {
        if (comm->has_reported() || unreported || briefly.is_interrupted())
            continue;
        drain(waiting);
        if (comm->status() != COVEY_ERR_REVOKED)
            unreported = comm->find_failure();
    }
    for (const auto &comm : {now.gpu, now.host})
        if (comm)
            comm->close();
    briefly.rethrow();
    waiting.rethrow();
    if (unreported)
        std::rethrow_exception(unreported);
}

} // namespace covey
