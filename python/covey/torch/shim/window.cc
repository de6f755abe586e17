#include "window.h"

#include <torch/csrc/distributed/c10d/symm_mem/SymmetricMemory.hpp>

#include "streams.h"

namespace covey
{

/* ---- Freeing ---- */

/* The GIL stays as it is, since PyTorch's allocator may call this under its own lock. */
void retire(at::Device device, std::function<void()> release)
{
    using Retired = std::vector<std::pair<at::Device, std::function<void()>>>;
    static std::mutex mutex;
    static Retired &postponed = *new Retired;
    if (c10d::symmetric_memory::is_finalizing())
        return;
    if (!device.is_cuda())
        return release();
    Retired due;
    try {
        bool captures = is_capturing(cuda().getStream(device));
        std::unique_lock lock(mutex);
        postponed.emplace_back(device, std::move(release));
        if (!captures)
            due.swap(postponed);
        lock.unlock();
        for (const auto &entry : due)
            cuda().synchronizeDevice(entry.first.index());
    } catch (const std::exception &) { /* a GPU that has failed runs nothing any more */
    }
    for (const auto &entry : due)
        entry.second();
}

void Window::Free::operator()(covey_window *window)
{
    retire(device, [window, kept = std::move(kept)] { covey_window_free(window); });
}

void Window::keep(Tensor tensor)
{
    window_.get_deleter().kept = std::move(tensor);
}

/* ---- Making ---- */

Window::Window(const Backend::Handle &backend, at::Device device, void *memory, size_t bytes)
    : device(device), bytes(bytes), rank(backend->getRank()), size(backend->getSize()),
      backend_(backend), window_(nullptr, Free{device, {}})
{
    Waiting waiting;
    if (device.is_cuda()) {
        c10::Stream current = cuda().getStream(device);
        if (is_capturing(current))
            fail("a window cannot be made while a CUDA graph is captured; rendezvous before that");
        current.synchronize(); /* peers may read what it writes as soon as they have the window */
    }
    std::shared_ptr<Communicator> comm = backend->communicator(device);
    covey_window *made = nullptr;
    std::unique_lock issuing(comm->issuing);
    covey_status status = memory ? covey_window_register(comm->lease().get(), memory, bytes, &made)
                                 : covey_window_alloc(comm->lease().get(), bytes, &made);
    window_.reset(made);
    waiting.rethrow();
    comm->check(status);
    serial = ++comm->windows_made;
    issuing.unlock();
    comm_ = comm;
    agree_on_reach(*backend->host(), *comm);
}

/* A mapping can fail on one rank alone, and all must choose the same way to work. */
void Window::agree_on_reach(Communicator &host, Communicator &own)
{
    bool facts[] = {true,
                    covey_comm_supports(own.lease().get(), COVEY_WINDOW_COLLECTIVES) == COVEY_OK};
    for (int peer = 0; peer < size; peer++)
        facts[0] &= pointer(peer) != nullptr;
    Waiting waiting;
    std::lock_guard issuing(host.issuing);
    covey_status status =
        covey_allreduce(host.lease().get(), facts, facts, 2, COVEY_BOOL, COVEY_MIN, nullptr);
    waiting.rethrow();
    host.check(status);
    is_common = facts[0];
    is_direct = facts[0] && facts[1];
}

/* ---- Describing ---- */

bool Window::belongs_to(const Communicator &comm) const
{
    return comm_.lock().get() == &comm;
}

covey_window *Window::chosen_for(const Communicator &comm)
{
    return chosen && chosen->belongs_to(comm) ? chosen->window_.get() : nullptr;
}

bool Window::is_stale() const
{
    void *own;
    std::shared_ptr<Communicator> comm = comm_.lock();
    return !comm || !comm->is_open() ||
           covey_window_pointer(window_.get(), rank, &own) == COVEY_ERR_STALE;
}

Backend::Handle Window::backend() const
{
    Backend::Handle backend = backend_.lock();
    if (!backend || is_stale())
        fail("this window or symmetric memory is stale, since its process group has been "
             "destroyed, aborted or shrunk; free it, or rendezvous again on a live group");
    return backend;
}

void Window::verify() const
{
    backend();
}

void Window::check_rank(int64_t peer) const
{
    if (peer < 0 || peer >= size)
        fail(c10::str("the peer is ", peer, ", but the group has ", size, " ranks"));
}

char *Window::pointer(int rank) const
{
    verify();
    void *part = nullptr;
    covey_status status = covey_window_pointer(window_.get(), rank, &part);
    if (status != COVEY_OK && status != COVEY_ERR_UNSUPPORTED)
        fail(covey_last_error());
    return static_cast<char *>(part);
}

uintptr_t Window::on_device() const
{
    verify();
    const covey_device_window *address = nullptr;
    if (covey_window_device(window_.get(), &address) != COVEY_OK)
        fail(covey_last_error());
    return reinterpret_cast<uintptr_t>(address);
}

Tensor view_of(void *memory, at::IntArrayRef sizes, at::TensorOptions options,
               std::shared_ptr<void> owner)
{
    return at::for_blob(memory, sizes)
        .deleter([owner = std::move(owner)](void *) {})
        .options(options)
        .target_device(options.device())
        .make_tensor();
}

/* ---- One-sided calls ---- */

WorkHandle Window::run(Operation &&operation, Access access)
{
    if (operation.device && *operation.device != device)
        operation.refuse(
            c10::str("the tensor is on ", *operation.device, ", but the window on ", device));
    operation.device = device;
    operation.is_one_sided = true;
    auto call = [self = shared_from_this(), access = std::move(access)](covey_comm *,
                                                                        const covey_opts *opts) {
        return access(self->window_.get(), opts);
    };
    operation.calls.push_back({call, 0, nullptr, true});
    return backend()->launch(std::move(operation));
}

void Window::run(const char *title, milliseconds timeout, Access access)
{
    run({c10d::OpType::UNKNOWN, title, timeout, false}, std::move(access));
}

void Window::barrier(milliseconds timeout)
{
    run("covey:window_barrier", timeout, covey_window_barrier);
}

Window::Access Window::signal(int peer, int counter)
{
    return [=](covey_window *window, const covey_opts *opts) {
        return covey_signal(window, peer, counter, opts);
    };
}

Window::Access Window::take(int counter)
{
    return [=](covey_window *window, const covey_opts *opts) {
        return covey_take_signal(window, counter, 1, opts);
    };
}

} // namespace covey
