/* The backend of torch.distributed._symmetric_memory, and the allocator of a MemPool. */
#include <map>

#include <c10/util/llvmMathExtras.h>
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#include <torch/csrc/distributed/c10d/symm_mem/SymmetricMemory.hpp>

#include "streams.h"
#include "window.h"

namespace covey
{

namespace symm = c10d::symmetric_memory;
using GroupName = std::optional<std::string>;

namespace
{

/* ---- Handles ---- */

/* One allocation in one group. The signal pad is a window of its own, so every group starts with
 * zeroes, and the counters of `data` are left to users' kernels. Tables for kernels follow the pad.
 *
 * Methods with no `override` are those that only newer releases have. */
class Symmetric : public symm::SymmetricMemory
{
  public:
    Symmetric(const Backend::Handle &backend, at::Device device, void *memory, size_t bytes)
        : data(std::make_shared<Window>(backend, device, memory, bytes)),
          group_name_(backend->getGroupUid()),
          pad_bytes_((symm::get_signal_pad_size() + 15) / 16 * 16)
    {
        std::shared_ptr<Communicator> comm = backend->communicator(device);
        size_t tables = data->size * (2 * sizeof(void *) + sizeof(int));
        pad_ = std::make_shared<Window>(backend, device, nullptr, pad_bytes_ + tables);
        for (int rank = 0; rank < data->size; rank++)
            global_ranks_.push_back(comm->global(rank));
        size_t table = data->size * sizeof(void *);
        upload(get_buffer_ptrs_dev(), get_buffer_ptrs().data(), table);
        upload(get_signal_pad_ptrs_dev(), get_signal_pad_ptrs().data(), table);
        upload(get_rank_to_global_rank_dev(), global_ranks_.data(), data->size * sizeof(int));
    }

    const std::shared_ptr<Window> data;
    size_t offset = 0; /* of the tensor's storage in the allocation */

    std::vector<void *> get_buffer_ptrs() override
    {
        return parts_of(*data);
    }

    std::vector<void *> get_signal_pad_ptrs() override
    {
        if (symm::get_signal_pad_size() > pad_bytes_)
            fail("the signal pad's size has been raised since this rendezvous");
        return parts_of(*pad_);
    }

    void **get_buffer_ptrs_dev() override
    {
        return reinterpret_cast<void **>(pad_->pointer(data->rank) + pad_bytes_);
    }

    void **get_signal_pad_ptrs_dev() override
    {
        return get_buffer_ptrs_dev() + data->size;
    }

    int *get_rank_to_global_rank_dev() override
    {
        return reinterpret_cast<int *>(get_signal_pad_ptrs_dev() + data->size);
    }

    /* In each round a rank hears from twice as far. The window's own barrier is faster, and names
     * who is missing, but cannot run beside another. */
    void barrier(int channel, size_t timeout_ms) override
    {
        if (channel == 0)
            return data->barrier(limit(timeout_ms));
        int counter = first_counter(channel) + data->size;
        for (int distance = 1; distance < data->size; distance *= 2, counter++) {
            int peer = (data->rank + distance) % data->size;
            pad_->run("covey:window_barrier", limit(timeout_ms), Window::signal(peer, counter));
            pad_->run("covey:window_barrier", limit(timeout_ms), Window::take(counter));
        }
    }

    void put_signal(int peer, int channel, size_t timeout_ms) override
    {
        int counter = first_counter(channel) + data->rank;
        pad_->run("covey:put_signal", limit(timeout_ms), Window::signal(peer, counter));
    }

    void wait_signal(int peer, int channel, size_t timeout_ms) override
    {
        data->check_rank(peer);
        int counter = first_counter(channel) + peer;
        pad_->run("covey:wait_signal", limit(timeout_ms), Window::take(counter));
    }

    /* clang-format off */
    size_t get_buffer_size() override { return data->bytes; }
    size_t get_offset() override { return offset; }
    bool has_multicast_support() override { return false; }
    void *get_multicast_ptr() override { return nullptr; }
    int get_rank() override { return data->rank; }
    int get_world_size() override { return data->size; }
    c10::Device get_device() override { return data->device; }
    // NOLINTNEXTLINE(clang-diagnostic-inconsistent-missing-override): not every PyTorch has it
    std::string get_group_name() { return group_name_; }
    const std::vector<int> &get_rank_to_global_rank() override { return global_ranks_; }
    bool world_within_direct_access() override { return data->is_common && pad_->is_common; }
    /* clang-format on */

  private:
    static std::vector<void *> parts_of(const Window &window)
    {
        std::vector<void *> parts(window.size);
        for (int rank = 0; rank < window.size; rank++)
            parts[rank] = window.pointer(rank);
        return parts;
    }

    static milliseconds limit(size_t timeout_ms)
    {
        return milliseconds(std::min<size_t>(timeout_ms, INT64_MAX));
    }

    void upload(void *to, void *from, int64_t bytes) const
    {
        at::TensorOptions options(at::kByte);
        view_of(to, {bytes}, options.device(data->device), nullptr)
            .copy_(at::from_blob(from, {bytes}, options));
    }

    /* A channel has a counter for each sender, and then one for each round of its barrier. */
    int first_counter(int channel) const
    {
        int each = data->size + c10::llvm::Log2_32_Ceil(data->size);
        if (channel < 0 || channel >= COVEY_SIGNALS / each)
            fail(c10::str("there is no channel ", channel, "; a group of ", data->size,
                          " ranks has ", COVEY_SIGNALS / each));
        return channel * each;
    }

    const std::string group_name_;
    const size_t pad_bytes_;
    std::shared_ptr<Window> pad_;
    std::vector<int> global_ranks_;
};

/* ---- Allocations ---- */

using SymmetricHandle = c10::intrusive_ptr<Symmetric>;

struct Allocation {
    char *base;
    size_t bytes;
    at::Device device;
    GroupName group_name; /* for a rendezvous that names none */
    std::mutex mutex;     /* guards the next */
    std::vector<SymmetricHandle> handles;

    Allocation(void *base, size_t bytes, at::Device device, GroupName group_name)
        : base(static_cast<char *>(base)), bytes(bytes), device(device),
          group_name(std::move(group_name))
    {
    }

    ~Allocation()
    {
        retire(device, [base = base] { covey_mem_free(base); });
    }

    /* A group is known by its communicator, which a new one under the old name does not share. */
    SymmetricHandle cached(const Communicator &comm, size_t offset)
    {
        std::lock_guard lock(mutex);
        SymmetricHandle sibling;
        for (const SymmetricHandle &handle : handles)
            if (handle->data->belongs_to(comm) && (sibling = handle)->offset == offset)
                return handle;
        if (!sibling)
            return {};
        handles.push_back(c10::make_intrusive<Symmetric>(*sibling));
        handles.back()->offset = offset;
        return handles.back();
    }

    SymmetricHandle rendezvous(const Backend::Handle &backend, const void *storage)
    {
        size_t offset = static_cast<const char *>(storage) - base;
        SymmetricHandle handle;
        if (auto comm = backend->connected(device); comm && (handle = cached(*comm, offset))) {
            handle->data->verify();
            return handle;
        }
        handle = c10::make_intrusive<Symmetric>(backend, device, base, bytes);
        handle->offset = offset;
        std::vector<SymmetricHandle> former; /* freed after the lock is */
        std::lock_guard lock(mutex);
        former.swap(handles);
        std::copy_if(former.begin(), former.end(), std::back_inserter(handles),
                     [](const SymmetricHandle &other) { return !other->data->is_stale(); });
        return handles.emplace_back(handle);
    }
};

/* Never freed, since tensors outlive static objects. */
class Heap
{
  public:
    static Heap &get()
    {
        static Heap &heap = *new Heap;
        return heap;
    }

    void *alloc(size_t bytes, at::Device device, const GroupName &group_name)
    {
        if (device.is_cpu())
            device = at::kCPU;
        else if (!device.has_index())
            device = cuda().getDevice();
        void *base = nullptr;
        int place = device.is_cpu() ? COVEY_HOST : COVEY_CUDA(device.index());
        if (covey_mem_alloc(place, std::max<size_t>(bytes, 1), &base) != COVEY_OK)
            fail(covey_last_error());
        auto made = std::make_shared<Allocation>(base, bytes, device, group_name);
        std::lock_guard lock(mutex_);
        return all_.emplace(made->base, made).first->second->base;
    }

    void free(void *base)
    {
        std::shared_ptr<Allocation> last = find(base);
        std::lock_guard lock(mutex_);
        all_.erase(static_cast<char *>(base));
    }

    /* A MemPool cuts tensors out of an allocation, so any address in one finds it. */
    std::shared_ptr<Allocation> find(const void *address)
    {
        const char *byte = static_cast<const char *>(address);
        std::lock_guard lock(mutex_);
        auto after = all_.upper_bound(byte);
        if (after == all_.begin())
            return nullptr;
        const std::shared_ptr<Allocation> &found = std::prev(after)->second;
        return byte == found->base || size_t(byte - found->base) < found->bytes ? found : nullptr;
    }

  private:
    std::mutex mutex_;
    std::map<const char *, std::shared_ptr<Allocation>> all_;
};

/* Nothing would keep the memory for the graph's replays, as a MemPool does. */
void refuse_in_capture(at::Device device)
{
    if (device.is_cuda() &&
        is_capturing(cuda().getStream(device.has_index() ? device : cuda().getDevice())))
        fail("symmetric memory cannot be allocated while a CUDA graph is captured; allocate and "
             "rendezvous before that");
}

Backend::Handle backend_named(const GroupName &name, at::Device device)
{
    if (!name)
        fail("rendezvous needs a group, since the tensor was allocated with none");
    c10::intrusive_ptr<c10d::ProcessGroup> group;
    try {
        group = c10d::resolve_process_group(*name);
    } catch (const c10::Error &) {
        fail(c10::str("no process group is named \"", *name,
                      "\"; one that has been destroyed, aborted or shrunk is stale"));
    }
    auto backend = c10::dynamic_intrusive_pointer_cast<Backend>(group->getBackend(device.type()));
    if (!backend)
        fail(c10::str("the tensor is Covey's symmetric memory, but process group \"", *name,
                      "\" has another backend for ", device.type()));
    return backend;
}

class SymmetricAllocator : public symm::SymmetricMemoryAllocator
{
  public:
    explicit SymmetricAllocator(c10::DeviceType type) : type_(type)
    {
    }

    void *alloc(size_t bytes, int index, const GroupName &group_name) override
    {
        refuse_in_capture(at::Device(type_, index));
        return Heap::get().alloc(bytes, at::Device(type_, index), group_name);
    }

    size_t get_alloc_size(void *memory) override
    {
        std::shared_ptr<Allocation> allocation = Heap::get().find(memory);
        if (!allocation)
            fail("the tensor is not Covey's symmetric memory");
        return allocation->bytes;
    }

    /* PyTorch asks with ordinary tensors too, and expects null for them. */
    c10::intrusive_ptr<symm::SymmetricMemory> rendezvous(void *storage,
                                                         const GroupName &name) override
    {
        std::shared_ptr<Allocation> allocation = Heap::get().find(storage);
        if (!allocation)
            return {};
        bool is_named = name && !name->empty();
        return allocation->rendezvous(
            backend_named(is_named ? name : allocation->group_name, allocation->device), storage);
    }

    /* clang-format off */
    void free(void *memory) override { Heap::get().free(memory); }
    // NOLINTNEXTLINE(clang-diagnostic-inconsistent-missing-override): not every PyTorch has it
    bool has_allocation(void *memory) { return Heap::get().find(memory) != nullptr; }
    bool has_multicast_support(int) override { return false; }
    c10::DeviceType supported_device_type() override { return type_; }
    std::string name() override { return "COVEY"; }
    /* clang-format on */

  private:
    const c10::DeviceType type_;
};

} // namespace

void offer_symmetric_memory()
{
    if (!symm::has_allocator(at::kCPU))
        symm::register_allocator(at::kCPU, c10::make_intrusive<SymmetricAllocator>(at::kCPU));
    symm::register_availability("COVEY", c10::make_intrusive<SymmetricAllocator>(at::kCUDA));
}

Tensor symmetric_bytes(int64_t bytes, at::Device device)
{
    refuse_in_capture(device);
    std::shared_ptr<void> memory(Heap::get().alloc(bytes, device, {}),
                                 [](void *base) { Heap::get().free(base); });
    at::Device place = Heap::get().find(memory.get())->device;
    return view_of(memory.get(), {bytes}, at::TensorOptions(at::kByte).device(place), memory);
}

std::shared_ptr<Window> window_of(const Backend::Handle &backend, const Tensor &tensor)
{
    const void *storage = tensor.has_storage() ? tensor.storage().data() : nullptr;
    std::shared_ptr<Allocation> allocation = Heap::get().find(storage);
    return allocation ? allocation->rendezvous(backend, storage)->data : nullptr;
}

} // namespace covey

/* For torch.cuda.memory.CUDAPluggableAllocator. */
extern "C" {

/* Given null, PyTorch empties its cache, tries again, and raises its own error. */
C10_EXPORT void *covey_pool_alloc(size_t bytes, int index, void *)
{
    try {
        return covey::Heap::get().alloc(bytes, at::Device(at::kCUDA, index), {});
    } catch (const c10::Error &) {
        return nullptr;
    }
}

C10_EXPORT void covey_pool_free(void *memory, size_t, int, void *)
{
    covey::Heap::get().free(memory);
}
}
