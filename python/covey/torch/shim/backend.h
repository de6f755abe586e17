/* The c10d backend: one object for a group's CPU and CUDA tensors.
 *
 * A communicator's device is fixed, so it has two. The one on the host is made with the group, and
 * carries CPU collectives and all messages. The one on the GPU is split from it when it is first
 * needed. */
#pragma once

#include <thread>

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "work.h"

namespace covey
{

class Backend : public c10d::Backend
{
  public:
    using Handle = c10::intrusive_ptr<Backend>;
    using Store = c10::intrusive_ptr<c10d::Store>;
    using Settings = c10::intrusive_ptr<Options>;

    /* With `deferred`, the ranks meet only in reconfigure. */
    Backend(const Store &store, int rank, int size, milliseconds timeout, std::string name,
            Ranks ranks, bool deferred);
    Backend(std::shared_ptr<Communicator> host, std::string name, milliseconds timeout);

    /* ---- collectives.cc and sparse.cc ---- */

    WorkHandle broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) override;
    WorkHandle allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) override;
    WorkHandle allreduce_sparse(Tensors &tensors, const c10d::AllreduceOptions &options) override;
    WorkHandle allreduce_coalesced(Tensors &tensors,
                                   const c10d::AllreduceCoalescedOptions &options) override;
    WorkHandle reduce(Tensors &tensors, const c10d::ReduceOptions &options) override;
    WorkHandle allgather(std::vector<Tensors> &outputs, Tensors &inputs,
                         const c10d::AllgatherOptions &options) override;
    WorkHandle allgather_coalesced(std::vector<Tensors> &outputs, Tensors &inputs,
                                   const c10d::AllgatherOptions &options) override;
    WorkHandle _allgather_base(Tensor &output, Tensor &input,
                               const c10d::AllgatherOptions &options) override;
    WorkHandle allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                               const c10d::AllgatherOptions &options) override;
    WorkHandle reduce_scatter(Tensors &outputs, std::vector<Tensors> &inputs,
                              const c10d::ReduceScatterOptions &options) override;
    WorkHandle _reduce_scatter_base(Tensor &output, Tensor &input,
                                    const c10d::ReduceScatterOptions &options) override;
    WorkHandle reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                               const c10d::ReduceScatterOptions &options) override;
    WorkHandle gather(std::vector<Tensors> &outputs, Tensors &inputs,
                      const c10d::GatherOptions &options) override;
#ifdef C10D_BACKEND_HAS_RECONFIGURE
    WorkHandle gather_single(Tensor &output, Tensor &input,
                             const c10d::GatherOptions &options) override;
#endif
    WorkHandle scatter(Tensors &outputs, std::vector<Tensors> &inputs,
                       const c10d::ScatterOptions &options) override;
    WorkHandle alltoall(Tensors &outputs, Tensors &inputs,
                        const c10d::AllToAllOptions &options) override;
    WorkHandle alltoall_base(Tensor &output, Tensor &input, std::vector<int64_t> &output_splits,
                             std::vector<int64_t> &input_splits,
                             const c10d::AllToAllOptions &options) override;
    WorkHandle barrier(const c10d::BarrierOptions &options) override;
    void monitoredBarrier(const c10d::BarrierOptions &given, bool name_all) override;
    WorkHandle send(Tensors &tensors, int peer, int tag) override;
    WorkHandle recv(Tensors &tensors, int peer, int tag) override;
    WorkHandle recvAnysource(Tensors &tensors, int tag) override;

    /* ---- launch.cc ---- */

    bool supportsCoalescing() const override;
    void startCoalescing() override;
    WorkHandle endCoalescing() override;
    /* The argument tells of a collective that is given up beside the calls of the batch. */
    void drop_batch(bool with_collective);
    void eagerConnectSingleDevice(at::Device device) override;
    /* The one for tensors on `device`. The first makes it if it has to, and the second gives null.
     */
    std::shared_ptr<Communicator> communicator(at::Device device);
    std::shared_ptr<Communicator> connected(at::Device device) const;

#ifdef C10D_BACKEND_HAS_WINDOW
    /* ---- one_sided.cc ---- */

    bool supportsWindow() const override;
    c10::intrusive_ptr<c10d::Window> new_window(const std::optional<Tensor> &tensor) override;
#endif

    /* ---- backend.cc ---- */

    const std::string getBackendName() const override;
    Settings getBackendOptions() override;
    void setTimeout(milliseconds timeout) override;
    void setSequenceNumberForGroup() override;
    uint64_t getSequenceNumberForGroup() override;
    c10d::ErrorType getError() override;
    bool has_failed() const;
    /* Waits for the calls on streams, and throws their failure. */
    void synchronize();
    void waitForPendingWorks() override;
    void revoke();
    void abort() override;
    void shutdown() override;
    /* The same with a limit, of which zero is none. */
    void wind_up(milliseconds limit_for_streams);

    /* ---- membership.cc ---- */

    static Handle from_env(milliseconds timeout);
    bool is_newcomer() const;
    bool supportsSplitting() const override;
    c10::intrusive_ptr<c10d::Backend> split(const Store &store, const std::vector<int> &members,
                                            const Settings &settings) override;
    c10::intrusive_ptr<c10d::Backend> merge(const Store &store, const Settings &settings,
                                            const int &rank, const int &size) override;
    bool supportsShrinking() const override;
    c10::intrusive_ptr<c10d::Backend> shrink(const std::vector<int64_t> &excluded, int flags,
                                             const Settings &settings) override;
    /* Its operations have this one's timeout, but its agree and split only `patience`. */
    Handle grow(int newcomers, milliseconds patience);
    uint64_t agree(uint64_t flags);
#ifdef C10D_BACKEND_HAS_RECONFIGURE
    bool supportsReconfigure() const override;
    c10d::ReconfigureHandle get_reconfigure_handle() const override;
    WorkHandle reconfigure(const c10d::ReconfigureOptions &options) override;
#endif

  private:
    friend class Window;

    /* What has come about since the group was made. */
    struct State {
        std::shared_ptr<Communicator> host, gpu;
        std::optional<at::Device> device;  /* the GPU that the group uses */
        std::optional<c10::Stream> stream; /* for asynchronous calls */
        std::shared_ptr<c10::Event> last_asynchronous, last_synchronous;
        bool has_streamed_messages = false;

        /* Those whose failure may have spoilt results on a stream. */
        std::vector<std::shared_ptr<Communicator>> streaming() const;
    };

    State state() const;
    std::shared_ptr<Communicator> host() const;
    Handle child(std::shared_ptr<Communicator> host, std::string name, const Settings &settings);
    void remember(const WorkHandle &collective);
    /* The asynchronous collectives on the host that may not have ended. */
    std::vector<WorkHandle> remembered() const;
    /* Gives false if `waiting` ended first. */
    bool drain(Waiting &waiting);

    /* Has `build` fill in the operation, and starts it. */
    WorkHandle run(Operation &&operation, c10::function_ref<void(Operation &)> build);
    WorkHandle launch(Operation &&operation);
    WorkHandle launch_on_host(Operation &&operation);
    WorkHandle launch_on_stream(Operation &&operation, c10::Stream current);
    std::vector<covey_request *> issue(const Operation &operation, Communicator &host,
                                       Communicator &collectives, void *stream);
    /* Under `mutex_`: whether this thread has a batch open. */
    bool is_batching() const;
    void use(at::Device device);
    std::shared_ptr<Communicator> connect(at::Device device);

    const std::string name_;
    const Store store_;
    const std::string handle_; /* tells this rank from all others, for reconfigure */
    std::atomic<milliseconds> timeout_;
    std::atomic<uint64_t> sequence_{0};
    mutable std::mutex mutex_; /* guards the rest; nothing waits or frees a tensor under it */
    State state_;
    std::vector<c10::weak_intrusive_ptr<c10d::Work>> remembered_;
    std::optional<Operation> batch_;
    std::thread::id batch_thread_;
    Store last_split_store_;
    c10::weak_intrusive_ptr<c10d::Backend> last_split_{c10::intrusive_ptr<c10d::Backend>()};
};

} // namespace covey
