/* c10d's windows, in the releases that have them. */
#include "window.h"

#ifdef C10D_BACKEND_HAS_WINDOW
namespace covey
{

namespace
{

/* Each rank's signals have the counter of its number. */
class OneSided : public c10d::Window
{
  public:
    explicit OneSided(const Backend::Handle &backend) : backend_(backend)
    {
    }

    void tensor_register(const Tensor &tensor, bool owning) override
    {
        Backend::Handle backend = backend_.lock();
        if (!backend)
            fail("this window is stale, since its process group has been destroyed");
        if (const char *flaw = flaw_of(tensor)) {
            backend->drop_batch(true);
            fail(c10::str("tensor_register: ", flaw));
        }
        auto made = std::make_shared<covey::Window>(backend, tensor.device(), tensor.data_ptr(),
                                                    tensor.nbytes());
        if (owning)
            made->keep(tensor);
        sizes_ = tensor.sizes().vec();
        options_ = tensor.options();
        std::lock_guard lock(mutex_);
        window_ = std::move(made);
    }

    /* After the barrier, all puts have landed. A group that has ended needs none. */
    void tensor_deregister() override
    {
        std::shared_ptr<covey::Window> last = window();
        {
            std::lock_guard lock(mutex_);
            window_.reset();
        }
        Backend::Handle backend = backend_.lock();
        if (backend && !backend->has_failed() && !last->is_stale())
            last->barrier({});
    }

    WorkHandle put(const Tensor &tensor, int64_t peer, int64_t first, bool async,
                   const c10d::PutOptions &options) override
    {
        Operation op(c10d::OpType::UNKNOWN, "covey:put", options.timeout, async);
        size_t item = tensor.itemsize(), bytes = tensor.numel() * item;
        if (first < 0 || size_t(first) > window()->bytes / item)
            op.refuse(c10::str("element ", first, " is not within the window"));
        const void *send = op.input(tensor).data;
        return run(std::move(op), peer, [=](covey_window *window, const covey_opts *opts) {
            return covey_put(window, send, bytes, peer, first * item, opts);
        });
    }

    WorkHandle signal(int64_t peer, bool async, const c10d::SignalOptions &options) override
    {
        return run({c10d::OpType::UNKNOWN, "covey:signal", options.timeout, async}, peer,
                   covey::Window::signal(peer, window()->rank));
    }

    WorkHandle wait_signal(int64_t peer, bool async,
                           const c10d::WaitSignalOptions &options) override
    {
        return run({c10d::OpType::UNKNOWN, "covey:wait_signal", options.timeout, async}, peer,
                   covey::Window::take(peer));
    }

    Tensor map_remote_tensor(int64_t peer) override
    {
        std::shared_ptr<covey::Window> mapped = window_with(peer);
        char *part = mapped->pointer(peer);
        if (!part)
            fail(covey_last_error());
        return view_of(part, sizes_, options_, mapped);
    }

    c10d::WindowAttr get_attr(int64_t peer) override
    {
        return {window_with(peer)->pointer(peer) ? c10d::WindowAccessType::UNIFIED
                                                 : c10d::WindowAccessType::SEPARATE};
    }

  private:
    const char *flaw_of(const Tensor &tensor) const
    {
        if (std::lock_guard lock(mutex_); window_)
            return "this window has a tensor already";
        if (!tensor.is_cpu() && !tensor.is_cuda())
            return "Covey serves cpu and cuda";
        bool is_dense = tensor.layout() == at::kStrided && tensor.is_contiguous();
        return is_dense && !tensor.is_conj() ? nullptr : "the tensor is not contiguous";
    }

    std::shared_ptr<covey::Window> window() const
    {
        std::lock_guard lock(mutex_);
        if (!window_)
            fail("this window has no tensor; call tensor_register on all ranks");
        return window_;
    }

    std::shared_ptr<covey::Window> window_with(int64_t peer) const
    {
        std::shared_ptr<covey::Window> found = window();
        found->check_rank(peer);
        return found;
    }

    /* Callers expect work even of a call that has ended. */
    WorkHandle run(Operation &&op, int64_t peer, covey::Window::Access access)
    {
        Operation ended(op.type, op.title, op.timeout, true);
        WorkHandle work = window_with(peer)->run(std::move(op), std::move(access));
        return work ? work : HostWork::start(std::move(ended), nullptr, 0, {});
    }

    const c10::weak_intrusive_ptr<Backend> backend_;
    std::vector<int64_t> sizes_;
    at::TensorOptions options_;
    mutable std::mutex mutex_; /* guards the next */
    std::shared_ptr<covey::Window> window_;
};

} // namespace

bool Backend::supportsWindow() const
{
    return true;
}

c10::intrusive_ptr<c10d::Window> Backend::new_window(const std::optional<Tensor> &tensor)
{
    auto window = c10::make_intrusive<OneSided>(Handle::reclaim_copy(this));
    if (tensor)
        window->tensor_register(*tensor, true);
    return window;
}

} // namespace covey
#endif
