#include "debug.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <string_view>

#include <c10/util/StringUtil.h>
#include <torch/csrc/distributed/c10d/control_plane/Handlers.hpp>

namespace covey
{

/* ---- Which communicators ---- */

namespace
{

struct Shown {
    std::string name;
    std::weak_ptr<Communicator> comm;
};

/* Never freed, since the server's threads may outlive static objects. */
struct Showcase {
    std::mutex mutex;
    std::vector<Shown> all;

    static Showcase &get()
    {
        static auto *one = new Showcase;
        return *one;
    }
};

struct Exhibit {
    std::string name, ranks;
    std::string id; /* the same on all its ranks, and no other's here */
    Communicator::Lease comm;
};

} // namespace

void show_in_debug_server(const std::string &name, const std::shared_ptr<Communicator> &comm)
{
    auto is_gone = [](const Shown &shown) { return shown.comm.expired(); };
    Showcase &showcase = Showcase::get();
    std::lock_guard lock(showcase.mutex);
    std::vector<Shown> &all = showcase.all;
    all.erase(std::remove_if(all.begin(), all.end(), is_gone), all.end());
    all.push_back({name, comm});
}

static std::string list_ranks(const Communicator &comm)
{
    std::string list;
    for (int rank = 0; rank < comm.size; rank++)
        list += (rank ? ", " : "[") + std::to_string(comm.global(rank));
    return list + "]";
}

static std::vector<Exhibit> open_exhibits()
{
    std::unique_lock lock(Showcase::get().mutex);
    std::vector<Shown> all = Showcase::get().all;
    lock.unlock();
    std::vector<Exhibit> exhibits;
    std::map<std::string, int> namesakes;
    for (const Shown &shown : all) {
        auto comm = shown.comm.lock();
        if (Communicator::Lease lease = comm ? comm->try_lease() : nullptr) {
            std::string ranks = list_ranks(*comm), key = shown.name + ranks;
            std::string id = c10::str(std::hash<std::string>()(key) >> 32, ".", namesakes[key]++);
            exhibits.push_back({shown.name, ranks, id, std::move(lease)});
        }
    }
    return exhibits;
}

/* ---- JSON ---- */

static std::string json_text(std::string_view text)
{
    std::string json = "\"";
    for (unsigned char letter : text)
        if (letter < ' ' || letter == '"' || letter == '\\')
            json += c10::str("\\u00", letter >> 4, "0123456789abcdef"[letter & 15]);
        else
            json += static_cast<char>(letter);
    return json + "\"";
}

static void add_item(std::string &items, const std::string &item)
{
    items.append(items.empty() ? "" : ",").append(item);
}

/* ---- The flight recorder's form, as `covey trace --torch` writes it too ---- */

static std::string json_frames(std::string_view origin)
{
    size_t in = origin.rfind(" in "), colon = origin.rfind(':', in);
    if (in == origin.npos || colon == origin.npos)
        return "[]";
    return c10::str(R"([{"filename":)", json_text(origin.substr(0, colon)), R"(,"line":)",
                    strtol(&origin[colon + 1], nullptr, 10), R"(,"name":)",
                    json_text(origin.substr(in + strlen(" in "))), "}]");
}

/* The analyser refuses names that it does not know, and ignores what follows a space. */
static std::string profiling_name(const std::string &operation)
{
    static const std::map<std::string, const char *> names = {
        {"allreduce", "all_reduce"}, {"reduce", "reduce"},
        {"broadcast", "broadcast"},  {"reduce_scatter", "reduce_scatter"},
        {"allgather", "all_gather"}, {"gather", "gather"},
        {"scatter", "scatter"},      {"alltoall", "all_to_all"},
    };
    auto found = names.find(operation.substr(0, operation.find_last_not_of('v') + 1));
    return "nccl:" + (found == names.end() ? "all_reduce_barrier " + operation : found->second);
}

static std::string json_buffers(const covey_record &record, const std::string &name, int size)
{
    static const char *const types[] = {
        "Byte",   "Char", "Byte",     "Short", "UInt16", "Int",           "UInt32",      "Long",
        "UInt64", "Half", "BFloat16", "Float", "Double", "Float8_e4m3fn", "Float8_e5m2", "Bool"};
    const char *type =
        types[static_cast<size_t>(record.dtype) < std::size(types) ? record.dtype : 0];
    bool both = name == "nccl:all_to_all";
    bool spreads = both || name == "nccl:reduce_scatter" || name == "nccl:scatter";
    bool gathers = both || name == "nccl:all_gather" || name == "nccl:gather";
    uint64_t count = record.dtype ? record.count : 0;
    return c10::str(R"("input_sizes":[[)", count * (spreads ? size : 1), R"(]],"output_sizes":[[)",
                    count * (gathers ? size : 1), R"(]],"input_dtypes":[")", type,
                    R"("],"output_dtypes":[")", type, R"("])");
}

static std::string json_entry(const Exhibit &exhibit, const covey_record &record)
{
    std::string name = profiling_name(record.operation);
    bool is_done = record.status == COVEY_OK, is_open = record.status == COVEY_PENDING;
    const char *state = is_done                         ? "completed"
                        : is_open && !record.started_ns ? "scheduled"
                                                        : "started";
    return c10::str(R"("process_group":[)", json_text(exhibit.id), ",", json_text(exhibit.name),
                    R"(],"collective_seq_id":)", record.sequence, R"(,"op_id":)", record.sequence,
                    R"(,"p2p_seq_id":0,"is_p2p":false,"profiling_name":)", json_text(name), ",",
                    json_buffers(record, name, covey_size(exhibit.comm.get())), R"(,"state":")",
                    state, R"(","retired":)", is_open ? "false" : "true", R"(,"time_created_ns":)",
                    record.issued_ns, R"(,"time_discovered_started_ns":)", record.started_ns,
                    R"(,"time_discovered_completed_ns":)", is_done ? record.ended_ns : 0,
                    R"(,"frames":)", json_frames(record.origin));
}

/* Has `visit` called with each item that `list` gives. */
template <typename Item, typename Visit>
static void for_each_of(covey_status (*list)(covey_comm *, void (*)(void *, const Item *), void *),
                        const Exhibit &exhibit, Visit visit)
{
    auto pass_on = [](void *to, const Item *item) { (*static_cast<Visit *>(to))(*item); };
    if (list(exhibit.comm.get(), pass_on, &visit) != COVEY_OK)
        fail(covey_last_error());
}

/* A shrink only borrows its number. A call that came after the failure, and so never got an
 * algorithm, was absent from it; but a mismatch can be found before all ranks have come. */
static bool is_entry(const covey_record &record)
{
    bool is_absence = record.status != COVEY_OK && record.status != COVEY_PENDING &&
                      record.status != COVEY_ERR_MISMATCH && !*record.algorithm;
    return record.sequence && !is_absence && strcmp(record.operation, "shrink") != 0;
}

/* The analyser takes a repeated number for a batch, and cannot pair messages, which have none. */
static std::string json_trace()
{
    std::string groups, entries;
    std::multimap<int64_t, std::string> by_time;
    for (const Exhibit &exhibit : open_exhibits()) {
        add_item(groups, c10::str(json_text(exhibit.id), R"(:{"name":)", json_text(exhibit.id),
                                  R"(,"desc":)", json_text(exhibit.name), R"(,"ranks":)",
                                  json_text(exhibit.ranks), "}"));
        std::set<uint64_t> seen;
        for_each_of(covey_comm_records, exhibit, [&](const covey_record &record) {
            if (is_entry(record) && seen.insert(record.sequence).second)
                by_time.emplace(record.issued_ns, json_entry(exhibit, record));
        });
    }
    size_t id = 0;
    for (const auto &entry : by_time)
        add_item(entries, c10::str(R"({"record_id":)", id++, ",", entry.second, "}"));
    return R"({"version":"2.10","comm_lib_version":"covey","pg_config":{)" + groups +
           R"(},"entries":[)" + entries + "]}";
}

/* ---- Counters ---- */

static std::string json_counters()
{
    std::string items;
    for (const Exhibit &exhibit : open_exhibits())
        for_each_of(covey_comm_counters, exhibit, [&](const covey_counter &counter) {
            add_item(items,
                     c10::str(R"({"comm":)", json_text(exhibit.name), R"(,"operation":)",
                              json_text(counter.operation), R"(,"algorithm":)",
                              json_text(counter.algorithm), R"(,"link":)", json_text(counter.link),
                              R"(,"calls":)", counter.calls, R"(,"bytes":)", counter.bytes,
                              R"(,"nanoseconds":)", counter.nanoseconds, R"(,"failures":)",
                              counter.failures, "}"));
        });
    return R"({"version":1,"counters":[)" + items + "]}";
}

static void offer_json(const char *name, std::string (*make)())
{
    using namespace c10d::control_plane;
    registerHandler(name, [make](const Request &, Response &response) {
        response.setContent(make(), "application/json");
        response.setStatus(200);
    });
}

void offer_debug_handlers()
{
    offer_json("covey_trace_json", json_trace);
    offer_json("covey_counters_json", json_counters);
}

} // namespace covey
