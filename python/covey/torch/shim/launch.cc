/* Starts an operation: at once or with its batch, on the host or on a stream. */
#include <algorithm>

#include <ATen/record_function.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/StreamGuard.h>

#include "debug.h"
#include "narrow.h"
#include "origin.h"
#include "streams.h"
#include "window.h"

namespace covey
{

static size_t count_collectives(const Operation &operation)
{
    return std::count_if(operation.calls.begin(), operation.calls.end(),
                         [](const Operation::Call &call) { return !call.is_message; });
}

static bool has_collectives(const Operation &operation)
{
    return count_collectives(operation) > 0;
}

/* PyTorch never ends a batch in which something has raised. Collectives that are given up here take
 * a number, as those that Covey refuses do. Otherwise this rank's next call would be paired with
 * the one that its peers are in. Wrong tensors do not tell on which communicator that is. */
void Backend::drop_batch(bool with_collective)
{
    std::optional<Operation> batch;
    if (std::lock_guard lock(mutex_); is_batching())
        batch.swap(batch_);
    if (!with_collective && !(batch && has_collectives(*batch)))
        return;
    State now = state();
    Waiting without_gil;
    for (const auto &comm : {now.gpu, now.host})
        if (Communicator::Lease lease = comm ? comm->try_lease() : nullptr) {
            std::lock_guard issuing(comm->issuing);
            covey_allreduce(lease.get(), nullptr, nullptr, 0, covey_dtype(), COVEY_SUM, nullptr);
        }
}

WorkHandle Backend::run(Operation &&operation, c10::function_ref<void(Operation &)> build)
{
    try {
        build(operation);
        if (operation.is_on_gpu())
            use(*operation.device);
        std::lock_guard lock(mutex_);
        if (is_batching()) {
            batch_->append(std::move(operation));
            return nullptr;
        }
    } catch (...) {
        drop_batch(!c10d::isP2POp(operation.type));
        throw;
    }
    return launch(std::move(operation));
}

bool Backend::is_batching() const
{
    return batch_ && batch_thread_ == std::this_thread::get_id();
}

bool Backend::supportsCoalescing() const
{
    return true;
}

void Backend::startCoalescing()
{
    std::optional<Operation> batch(std::in_place, c10d::OpType::COALESCED, "covey:coalesced",
                                   c10d::kUnsetTimeout, true);
    std::lock_guard lock(mutex_);
    if (batch_ && !is_batching())
        fail("another thread is coalescing calls of this group");
    batch.swap(batch_);
    batch_thread_ = std::this_thread::get_id();
}

WorkHandle Backend::endCoalescing()
{
    std::optional<Operation> batch;
    std::unique_lock lock(mutex_);
    if (is_batching())
        batch.swap(batch_);
    lock.unlock();
    if (!batch)
        fail("the batch has not begun, or a call in it was refused");
    if (batch->calls.empty())
        return HostWork::start(std::move(*batch), nullptr, sequence_, {});
    return launch(std::move(*batch));
}

/* ---- The GPU ---- */

void Backend::use(at::Device device)
{
    std::lock_guard lock(mutex_);
    if (state_.device && *state_.device != device)
        fail(c10::str("the tensor is on ", device, ", but this rank of the group uses ",
                      *state_.device, "; each GPU needs a rank or a group of its own"));
    state_.device = device;
}

std::shared_ptr<Communicator> Backend::connect(at::Device device)
{
    std::shared_ptr<Communicator> parent = host();
    Waiting without_gil;
    std::lock_guard issuing(parent->issuing);
    if (auto gpu = state().gpu)
        return gpu;
    std::string name = name_ + " (cuda)";
    covey_config config = configure(name, timeout_, COVEY_CUDA(device.index()));
    auto split = [&](covey_comm **out) {
        return covey_comm_split(parent->lease().get(), 0, 0, &config, out);
    };
    std::shared_ptr<Communicator> gpu;
    try {
        gpu = Communicator::make(split, parent->ranks);
    } catch (const c10::DistBackendError &problem) {
        if (parent->status() != COVEY_ERR_MISMATCH)
            throw;
        fail(problem.msg() + "; a group's first CUDA collective splits it, so the tensors of a "
                             "collective must be on a GPU on all ranks or on none");
    }
    show_in_debug_server(name, gpu);
    std::lock_guard lock(mutex_);
    return state_.gpu = gpu;
}

std::shared_ptr<Communicator> Backend::communicator(at::Device device)
{
    if (!device.is_cuda())
        return host();
    use(device);
    return connect(device);
}

std::shared_ptr<Communicator> Backend::connected(at::Device device) const
{
    return device.is_cuda() ? state().gpu : state().host;
}

void Backend::eagerConnectSingleDevice(at::Device device)
{
    if (state().host)
        communicator(device);
}

/* Covey takes every address for the host's unless the driver was loaded when a communicator was
 * made, or a call has had a stream. This call is prepared, and never started. */
static void announce_gpu(Communicator &host, c10::Stream stream)
{
    static std::atomic<bool> announced{false};
    if (announced)
        return;
    covey_request *request = nullptr;
    covey_opts opts = COVEY_OPTS_INIT;
    opts.request = &request;
    opts.stream = stream_handle(stream);
    opts.persistent = 1;
    host.check(covey_send(host.lease().get(), nullptr, 0, COVEY_UINT8, host.rank, 0, &opts));
    covey_request_free(request);
    announced = true;
}

/* ---- Issuing ---- */

namespace
{

class Group
{
  public:
    explicit Group(bool is_needed) : is_open_(is_needed && covey_group_begin() == COVEY_OK)
    {
    }

    covey_status end()
    {
        return is_open_ ? covey_group_end() : COVEY_OK;
    }

  private:
    bool is_open_;
};

} // namespace

/* Gives the requests of an asynchronous operation that has no stream. If a call is refused, those
 * that have begun are waited for, since their tensors are about to go. */
std::vector<covey_request *> Backend::issue(const Operation &operation, Communicator &host,
                                            Communicator &collectives, void *stream)
{
    const char *origin = current_origin();
    Waiting waiting;
    Communicator::Lease of_collectives = collectives.lease();
    Communicator::Lease of_host = &host == &collectives ? nullptr : host.lease();
    std::unique_lock issuing(collectives.issuing, std::defer_lock);
    if (has_collectives(operation)) {
        issuing.lock();
        sequence_++;
    }
    milliseconds timeout = operation.timeout.count() > 0 ? operation.timeout : timeout_.load();
    std::vector<covey_request *> requests;
    std::exception_ptr failure;
    auto note = [&](covey_status status) {
        if (status != COVEY_OK && !failure)
            failure = collectives.failure(status, operation.describe_tensor(host.global(rank_)));
    };
    Group group(operation.calls.size() > 1);
    for (const Operation::Call &call : operation.calls) {
        covey_request *request = nullptr;
        covey_opts opts = COVEY_OPTS_INIT;
        opts.request = operation.async && !stream ? &request : nullptr;
        opts.stream = stream;
        opts.timeout_ms = timeout.count() > 0 ? timeout.count() : COVEY_NEVER;
        opts.scale = call.scale;
        opts.shape = call.shape;
        opts.origin = origin;
        Narrowing::chosen.fill(opts);
        opts.window = call.is_message ? nullptr : Window::chosen_for(collectives);
        note(call.make((call.is_message && of_host ? of_host : of_collectives).get(), &opts));
        if (request)
            requests.push_back(request);
    }
    note(group.end());
    if (failure && operation.calls.size() > 1 && operation.async) {
        collectives.revoke();
        host.revoke();
        covey_set_interrupt(nullptr, nullptr);
        std::for_each(requests.begin(), requests.end(), covey_wait);
    }
    if (failure || requests.empty())
        waiting.rethrow();
    if (failure)
        std::rethrow_exception(failure);
    return requests;
}

/* As a c10d::Work does, for a call that needs none. */
static void begin_record(at::RecordFunction &record, const Operation &operation)
{
    std::vector<c10::IValue> tensors(operation.profiled().begin(), operation.profiled().end());
    record._setAsync();
    record.before(operation.title,
                  c10::ArrayRef<const c10::IValue>(tensors.data(), tensors.size()));
}

WorkHandle Backend::launch_on_host(Operation &&operation)
{
    std::shared_ptr<Communicator> comm = host();
    bool wants_work = operation.async, is_collective = has_collectives(operation);
    /* A future's callback may wait for another future, which only its own thread could complete. */
    if (is_collective && HostWork::is_concluding_thread())
        operation.async = false;
    if (!wants_work) {
        at::RecordFunction record(at::RecordScope::USER_SCOPE);
        if (record.isActive())
            begin_record(record, operation);
        issue(operation, *comm, *comm, nullptr);
        operation.copy_out();
        return nullptr;
    }
    std::vector<covey_request *> requests = issue(operation, *comm, *comm, nullptr);
    WorkHandle work = HostWork::start(std::move(operation), comm, sequence_, std::move(requests));
    if (is_collective)
        remember(work);
    return work;
}

WorkHandle Backend::launch_on_stream(Operation &&operation, c10::Stream current)
{
    std::shared_ptr<Communicator> messages = host(), comm = messages;
    State now = state();
    bool captures = is_capturing(current), wants_work = operation.async;
    if (has_collectives(operation) || operation.is_one_sided) {
        if (captures && !now.gpu)
            operation.refuse("a group's first CUDA collective cannot be captured; make one before "
                             "the capture, or give init_process_group a device_id");
        comm = now.gpu ? now.gpu : connect(current.device());
    }
    /* Its failure may have spoilt this call's input. Peers must not wait for the call. */
    std::shared_ptr<Communicator> other = comm == messages            ? now.gpu
                                          : now.has_streamed_messages ? messages
                                                                      : nullptr;
    if (std::exception_ptr failure = other ? other->find_failure() : nullptr) {
        comm->revoke();
        std::rethrow_exception(failure);
    }
    c10::Stream side = now.stream ? *now.stream : side_stream(current.device());
    c10::Stream stream = wants_work ? side : current;
    if (stream != current)
        mark(current)->block(stream);
    c10::StreamGuard guard(stream);
    issue(operation, *messages, *comm, stream_handle(stream));
    Narrowing::chosen.advance();
    operation.copy_out();
    std::shared_ptr<c10::Event> end = mark(stream);
    {
        std::lock_guard lock(mutex_);
        state_.stream = side;
        state_.has_streamed_messages |=
            !operation.is_one_sided && operation.calls.size() > count_collectives(operation);
        if (!captures)
            (wants_work ? state_.last_asynchronous : state_.last_synchronous) = end;
    }
    WorkHandle work = c10::make_intrusive<StreamWork>(std::move(operation), comm, std::move(other),
                                                      sequence_, current, stream, std::move(end));
    if (!wants_work && waits_block())
        work->wait();
    return wants_work ? work : nullptr;
}

WorkHandle Backend::launch(Operation &&operation)
{
    if (!operation.is_on_gpu())
        return launch_on_host(std::move(operation));
    c10::DeviceGuard guard(*operation.device);
    c10::Stream current = cuda().getStream(*operation.device);
    if (!c10d::isP2POp(operation.type) || is_capturing(current))
        return launch_on_stream(std::move(operation), current);
    /* A lone message holds up no stream, or sends would have to be received in their order. It
     * follows the legacy stream's work. */
    announce_gpu(*host(), current);
    if (current.native_handle())
        mark(current)->block(cuda().getDefaultStream(current.device()));
    return launch_on_host(std::move(operation));
}

} // namespace covey
