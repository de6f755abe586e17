/* Groups that come of other groups, and agreement among survivors. */
#include <algorithm>

#include "backend.h"
#include "debug.h"

namespace covey
{

static Ranks global_ranks(const Communicator &parent, const std::vector<int> &members)
{
    Ranks ranks;
    for (int member : members)
        ranks.push_back(parent.global(member));
    return ranks;
}

Backend::Handle Backend::child(std::shared_ptr<Communicator> host, std::string name,
                               const Settings &settings)
{
    return c10::make_intrusive<Backend>(std::move(host), std::move(name),
                                        settings ? settings->timeout : timeout_.load());
}

Backend::Handle Backend::from_env(milliseconds timeout)
{
    std::string name = "world";
    covey_config config = configure(name, timeout);
    auto join = [&](covey_comm **out) { return covey_comm_from_env(&config, out); };
    return c10::make_intrusive<Backend>(Communicator::make(join, {}), name, timeout);
}

bool Backend::is_newcomer() const
{
    return covey_is_newcomer(host()->lease().get());
}

bool Backend::supportsSplitting() const
{
    return true;
}

/* PyTorch may ask once for each device type, with the same store. */
c10::intrusive_ptr<c10d::Backend>
Backend::split(const Store &store, const std::vector<int> &members, const Settings &settings)
{
    if (std::lock_guard lock(mutex_); store && store == last_split_store_)
        return last_split_.lock();
    State now = state();
    std::shared_ptr<Communicator> parent = host();
    auto place = std::find(members.begin(), members.end(), rank_);
    int color = place == members.end() ? COVEY_NO_COLOR : members[0];
    std::string name = "group " + settings->group_name.substr(0, 40);
    covey_config config = configure(name, settings->timeout);
    auto divide = [&](covey_comm **out) {
        std::lock_guard issuing(parent->issuing);
        return covey_comm_split(parent->lease().get(), color, place - members.begin(), &config,
                                out);
    };
    auto comm = Communicator::make(divide, global_ranks(*parent, members), parent.get());
    Handle made = comm ? child(comm, name, settings) : Handle();
    if (made && now.gpu)
        made->eagerConnectSingleDevice(*now.device);
    std::lock_guard lock(mutex_);
    last_split_store_ = store;
    last_split_ = c10::intrusive_ptr<c10d::Backend>(made);
    return made;
}

c10::intrusive_ptr<c10d::Backend> Backend::merge(const Store &store, const Settings &settings,
                                                 const int &rank, const int &size)
{
    return c10::make_intrusive<Backend>(store, rank, size, settings->timeout,
                                        "group " + settings->group_name.substr(0, 40), Ranks(),
                                        false);
}

bool Backend::supportsShrinking() const
{
    return true;
}

/* Lost ranks are dropped too, so the survivors of a subgroup have to tell each other who they are.
 * Those of the world are numbered afresh. */
c10::intrusive_ptr<c10d::Backend> Backend::shrink(const std::vector<int64_t> &excluded, int flags,
                                                  const Settings &settings)
{
    constexpr int abandon_work = 1; /* torch.distributed.SHRINK_ABORT */
    if (flags & abandon_work)
        revoke();
    std::shared_ptr<Communicator> parent = host();
    std::vector<int> dropped(excluded.begin(), excluded.end());
    covey_config config = configure(name_, settings ? settings->timeout : timeout_.load());
    auto drop = [&](covey_comm **out) {
        return covey_comm_shrink(parent->lease().get(), dropped.data(), dropped.size(), &config,
                                 out);
    };
    auto comm = Communicator::make(drop, {}, parent.get());
    if (!parent->ranks.empty()) {
        Waiting waiting;
        Ranks ranks(comm->size);
        covey_status status = covey_allgather(comm->lease().get(), &parent->ranks[rank_],
                                              ranks.data(), 1, COVEY_UINT64, nullptr);
        waiting.rethrow();
        comm->check(status);
        comm->ranks = ranks;
    }
    return child(comm, name_, settings);
}

Backend::Handle Backend::grow(int newcomers, milliseconds patience)
{
    std::shared_ptr<Communicator> parent = host();
    covey_config config = COVEY_CONFIG_INIT;
    config.timeout_ms = std::max<int64_t>(patience.count(), 1);
    auto admit = [&](covey_comm **out) {
        std::lock_guard issuing(parent->issuing);
        return covey_comm_grow(parent->lease().get(), nullptr, newcomers, &config, out);
    };
    return child(Communicator::make(admit, {}), name_, nullptr);
}

uint64_t Backend::agree(uint64_t flags)
{
    std::shared_ptr<Communicator> comm = host();
    Waiting waiting;
    std::lock_guard issuing(comm->issuing);
    covey_status status = covey_comm_agree(comm->lease().get(), flags, &flags);
    waiting.rethrow();
    comm->check(status);
    return flags;
}

#ifdef C10D_BACKEND_HAS_RECONFIGURE
bool Backend::supportsReconfigure() const
{
    return store_.defined();
}

c10d::ReconfigureHandle Backend::get_reconfigure_handle() const
{
    return handle_;
}

/* The new members meet through the store, under the name of this configuration. */
WorkHandle Backend::reconfigure(const c10d::ReconfigureOptions &options)
{
    if (!store_)
        fail("a group that was split or shrunk cannot be reconfigured");
    auto handles = std::visit(
        [](const auto &given) { return std::vector<std::string>(given.begin(), given.end()); },
        options.handles);
    if (options.handles.index() == 0)
        std::sort(handles.begin(), handles.end());
    if (std::count(handles.begin(), handles.end(), handle_) != 1)
        fail("reconfigure: this rank's own handle must be among the handles, once");
    int rank = std::find(handles.begin(), handles.end(), handle_) - handles.begin();
    /* Peers may still be finishing the last call that this rank has finished, so it only leaves. */
    State old = state();
    for (const auto &comm : {old.gpu, old.host})
        if (comm)
            comm->close();
    auto comm =
        Communicator::from_store(*store_, c10::str("covey/", options.uuid), rank, handles.size(),
                                 configure(name_, options.timeout.value_or(timeout_.load())), {});
    {
        std::lock_guard lock(mutex_);
        state_ = State();
        state_.host = comm;
        rank_ = comm->rank;
        size_ = comm->size;
    }
    show_in_debug_server(name_, comm);
    Operation done(c10d::OpType::UNKNOWN, "covey:reconfigure", c10d::kUnsetTimeout, true);
    return HostWork::start(std::move(done), comm, sequence_, {});
}
#endif

} // namespace covey
