#include "communicator.h"

#include <algorithm>
#include <cstring>

#include <unistd.h>

namespace covey
{

static std::exception_ptr backend_error(const std::string &sentence)
{
    return std::make_exception_ptr(c10::DistBackendError({__func__, __FILE__, __LINE__}, sentence));
}

void fail(const std::string &sentence)
{
    std::rethrow_exception(backend_error(sentence));
}

/* Covey's sentences name a rank in no other way than as "rank N" or "root N". */
static std::string in_global_ranks(const char *sentence, const Ranks &ranks)
{
    constexpr size_t word = sizeof "rank";
    std::string result;
    for (const char *at = sentence; *at;) {
        bool names = !strncmp(at, "rank ", word) || !strncmp(at, "root ", word);
        char *end = nullptr;
        size_t rank = names && isdigit(at[word]) ? strtoul(at + word, &end, 10) : ranks.size();
        if (rank < ranks.size()) {
            result.append(at, word).append(std::to_string(ranks[rank]));
            at = end;
        } else {
            result += *at++;
        }
    }
    return result;
}

covey_config configure(const std::string &name, milliseconds timeout, int device)
{
    /* A deadline that suits a group's calls may be too short for its ranks to meet. */
    constexpr milliseconds least(10000);
    covey_config config = COVEY_CONFIG_INIT;
    config.name = name.c_str();
    config.timeout_ms = timeout.count() > 0 ? std::max(timeout, least).count() : COVEY_NEVER;
    config.device = device;
    return config;
}

/* ---- Making and closing ---- */

namespace
{

/* Never freed, since groups outlive static objects. A forked child's list is empty. */
struct Registry {
    pid_t process = getpid();
    std::mutex mutex;
    std::vector<std::weak_ptr<Communicator>> all;

    static Registry &get()
    {
        static std::atomic<Registry *> current{new Registry};
        if (current.load()->process != getpid())
            current = new Registry;
        return *current;
    }

    void add(const std::shared_ptr<Communicator> &comm)
    {
        std::lock_guard lock(mutex);
        auto is_gone = [](const auto &other) { return other.expired(); };
        all.erase(std::remove_if(all.begin(), all.end(), is_gone), all.end());
        all.push_back(comm);
    }
};

struct StoreAdapter {
    c10d::Store &store;
    std::string error;

    template <typename Action> static covey_status attempt(void *context, Action action)
    {
        auto *self = static_cast<StoreAdapter *>(context);
        try {
            return action(self->store);
        } catch (const std::exception &problem) {
            self->error = std::string(problem.what(), strcspn(problem.what(), "\n"));
            return COVEY_ERR_SYSTEM;
        }
    }

    static covey_status set(void *context, const char *key, const void *value, size_t bytes)
    {
        return attempt(context, [&](c10d::Store &store) {
            const auto *first = static_cast<const uint8_t *>(value);
            store.set(key, std::vector<uint8_t>(first, first + bytes));
            return COVEY_OK;
        });
    }

    /* It is polled, since a store's own wait cannot be interrupted and logs each timeout. */
    static covey_status get(void *context, const char *key, int64_t, void *value, size_t *bytes)
    {
        return attempt(context, [&](c10d::Store &store) {
            if (!store.check({key}))
                return COVEY_PENDING;
            std::vector<uint8_t> found = store.get(key);
            std::copy_n(found.begin(), std::min(found.size(), *bytes),
                        static_cast<uint8_t *>(value));
            *bytes = found.size();
            return COVEY_OK;
        });
    }

    static const char *why(void *context)
    {
        return static_cast<StoreAdapter *>(context)->error.c_str();
    }
};

} // namespace

std::shared_ptr<Communicator> Communicator::make(const Maker &maker, Ranks ranks,
                                                 const Communicator *parent)
{
    Waiting waiting;
    covey_comm *comm = nullptr;
    covey_status status = maker(&comm);
    std::string sentence = in_global_ranks(covey_last_error(), parent ? parent->ranks : ranks);
    auto made = comm ? std::make_shared<Communicator>(comm, std::move(ranks)) : nullptr;
    waiting.rethrow();
    if (status != COVEY_OK)
        fail(sentence);
    if (made)
        Registry::get().add(made);
    return made;
}

std::shared_ptr<Communicator> Communicator::from_store(c10d::Store &store,
                                                       const std::string &prefix, int rank,
                                                       int size, const covey_config &config,
                                                       Ranks ranks)
{
    StoreAdapter adapter{store, {}};
    covey_store callbacks = {sizeof callbacks, &adapter, StoreAdapter::set, StoreAdapter::get,
                             StoreAdapter::why};
    auto meet = [&](covey_comm **out) {
        return covey_comm_from_store(&callbacks, prefix.c_str(), rank, size, &config, out);
    };
    return make(meet, std::move(ranks));
}

static void destroy(covey_comm *comm)
{
    Waiting without_gil;
    covey_comm_destroy(comm);
}

Communicator::Communicator(covey_comm *comm, Ranks ranks)
    : rank(covey_rank(comm)), size(covey_size(comm)), ranks(std::move(ranks)), comm_(comm, destroy),
      lent_(comm_)
{
}

void Communicator::close()
{
    Lease last;
    std::lock_guard lock(mutex_);
    last.swap(comm_);
    if (last && (final_status_ = covey_comm_status(last.get())) != COVEY_OK)
        final_failure_ = backend_error(in_global_ranks(covey_last_error(), ranks));
}

void Communicator::close_all()
{
    Registry &registry = Registry::get();
    std::unique_lock lock(registry.mutex);
    auto all = std::move(registry.all);
    lock.unlock();
    for (const auto &entry : all)
        if (auto comm = entry.lock()) {
            comm->close();
            if (Lease in_use = comm->lent_.lock())
                covey_comm_revoke(in_use.get());
        }
}

/* ---- Using ---- */

Communicator::Lease Communicator::try_lease() const
{
    std::lock_guard lock(mutex_);
    return comm_;
}

Communicator::Lease Communicator::lease() const
{
    Lease comm = try_lease();
    if (!comm)
        fail("this process group has been destroyed or aborted");
    return comm;
}

bool Communicator::is_open() const
{
    return try_lease() != nullptr;
}

Ranks::value_type Communicator::global(int rank) const
{
    return ranks.empty() ? rank : ranks.at(rank);
}

void Communicator::revoke()
{
    reported_ = true;
    if (Lease comm = try_lease())
        covey_comm_revoke(comm.get());
}

/* ---- Failures ---- */

std::exception_ptr Communicator::failure(covey_status status, const std::string &remark) const
{
    if (status != COVEY_ERR_ARGUMENT && status != COVEY_ERR_UNSUPPORTED)
        reported_ = true;
    std::string sentence = in_global_ranks(covey_last_error(), ranks);
    return backend_error(status == COVEY_ERR_MISMATCH ? sentence + remark : sentence);
}

void Communicator::check(covey_status status) const
{
    if (status != COVEY_OK)
        std::rethrow_exception(failure(status));
}

covey_status Communicator::status() const
{
    Lease comm = try_lease();
    return comm ? covey_comm_status(comm.get()) : final_status_;
}

std::exception_ptr Communicator::find_failure(const std::string &remark) const
{
    Lease comm = try_lease();
    if (!comm)
        return final_failure_;
    covey_status status = covey_comm_status(comm.get());
    return status == COVEY_OK ? nullptr : failure(status, remark);
}

void Communicator::verify() const
{
    if (std::exception_ptr found = find_failure())
        std::rethrow_exception(found);
}

bool Communicator::has_reported() const
{
    return reported_;
}

std::string Communicator::describe_the_unwell() const
{
    static const char *const states[] = {"alive", "dead", "silent", "absent"};
    std::string list;
    Lease comm = try_lease();
    for (int peer = 0; comm && peer < size; peer++) {
        covey_health health = COVEY_ALIVE;
        if (covey_rank_health(comm.get(), peer, &health) == COVEY_OK && health != COVEY_ALIVE)
            list += c10::str(list.empty() ? "; rank " : ", rank ", global(peer), " is ",
                             states[health]);
    }
    return list;
}

} // namespace covey
