/* Each of c10d's operations, as calls of covey.h. */
#include <numeric>

#include "backend.h"
#include "streams.h"

namespace covey
{

using c10d::OpType;

/* A call's body sees `comm` and `opts`, and copies of the buffers. */
#define CALL(function, ...) \
    [=](covey_comm *comm, const covey_opts *opts) { return function(comm, __VA_ARGS__); }

template <typename Options>
static Operation begin(OpType type, const char *title, const Options &options)
{
    return {type, title, options.timeout, options.asyncOp};
}

template <typename Item> static Item &only(const Operation &op, std::vector<Item> &items)
{
    if (items.size() != 1)
        op.refuse(c10::str("it takes one tensor or list per rank, but has ", items.size()));
    return items[0];
}

template <typename Item>
static const std::vector<Item> &per_rank(const Operation &op, const std::vector<Item> &list,
                                         int size)
{
    if (list.size() != static_cast<size_t>(size))
        op.refuse(
            c10::str("a list has ", list.size(), " items, but the group has ", size, " ranks"));
    return list;
}

static void expect_pairs(const Operation &op, size_t outputs, size_t inputs)
{
    if (outputs != inputs)
        op.refuse(c10::str("it has ", inputs, " inputs, but ", outputs, " outputs"));
}

static void expect_blocks(const Operation &op, const Tensor &whole, const Tensor &block, int count)
{
    op.expect_type(whole, block);
    if (whole.numel() != block.numel() * count)
        op.refuse(c10::str("a tensor of shape ", whole.sizes(), " does not hold ",
                           count == 1 ? "just" : c10::str(count, " times"),
                           " the elements of one of shape ", block.sizes()));
}

/* ---- Reductions and broadcast ---- */

WorkHandle Backend::broadcast(Tensors &tensors, const c10d::BroadcastOptions &options)
{
    return run(begin(OpType::BROADCAST, "covey:broadcast", options), [&](Operation &op) {
        const Tensor &tensor = only(op, tensors);
        int root = options.rootRank;
        Buffer b = root == rank_ ? op.input(tensor) : op.output(tensor);
        op.results = tensors;
        op.calls.push_back({CALL(covey_broadcast, b.data, b.data, b.count, b.dtype, root, opts),
                            shape_of(tensor)});
    });
}

static void add_allreduce(Operation &op, const Tensor &tensor, const c10d::ReduceOp &how)
{
    Buffer b = op.in_place(tensor);
    Reduction r = op.reduction(how, tensor);
    op.calls.push_back({CALL(covey_allreduce, b.data, b.data, b.count, b.dtype, r.op, opts),
                        shape_of(tensor), r.scale});
}

WorkHandle Backend::allreduce(Tensors &tensors, const c10d::AllreduceOptions &options)
{
    if (tensors.size() == 1 && tensors[0].is_sparse())
        return allreduce_sparse(tensors, options);
    return run(begin(OpType::ALLREDUCE, "covey:all_reduce", options),
               [&](Operation &op) { add_allreduce(op, only(op, tensors), options.reduceOp); });
}

WorkHandle Backend::allreduce_coalesced(Tensors &tensors,
                                        const c10d::AllreduceCoalescedOptions &options)
{
    return run(begin(OpType::ALLREDUCE_COALESCED, "covey:all_reduce", options), [&](Operation &op) {
        for (const Tensor &tensor : tensors)
            add_allreduce(op, tensor, options.reduceOp);
    });
}

WorkHandle Backend::reduce(Tensors &tensors, const c10d::ReduceOptions &options)
{
    return run(begin(OpType::REDUCE, "covey:reduce", options), [&](Operation &op) {
        const Tensor &tensor = only(op, tensors);
        int root = options.rootRank;
        Buffer b = root == rank_ ? op.in_place(tensor) : op.input(tensor);
        Reduction r = op.reduction(options.reduceOp, tensor);
        op.results = tensors;
        op.calls.push_back({CALL(covey_reduce, b.data, b.data, b.count, b.dtype, r.op, root, opts),
                            shape_of(tensor), r.scale});
    });
}

/* ---- All-gather ---- */

static void add_allgather(Operation &op, const Tensors &outputs, const Tensor &input, int rank)
{
    Buffer in = op.input(input);
    expect_blocks(op, outputs[rank], input, 1);
    if (shape_of(input) && shape_of(outputs[rank]) && shape_of(input) != shape_of(outputs[rank]))
        op.refuse(c10::str("the input has the shape ", input.sizes(), ", but this rank's output ",
                           outputs[rank].sizes()));
    Blocks out = op.output(outputs, input);
    if (out.are_even())
        op.calls.push_back({CALL(covey_allgather, in.data, out.data, in.count, in.dtype, opts),
                            shape_of(outputs)});
    else
        op.calls.push_back({CALL(covey_allgatherv, in.data, out.data, out.counts.data(), nullptr,
                                 in.dtype, opts)});
}

WorkHandle Backend::allgather(std::vector<Tensors> &outputs, Tensors &inputs,
                              const c10d::AllgatherOptions &options)
{
    return run(begin(OpType::ALLGATHER, "covey:all_gather", options), [&](Operation &op) {
        add_allgather(op, per_rank(op, only(op, outputs), size_), only(op, inputs), rank_);
    });
}

/* Here each rank has a list, with a tensor for each input. */
WorkHandle Backend::allgather_coalesced(std::vector<Tensors> &outputs, Tensors &inputs,
                                        const c10d::AllgatherOptions &options)
{
    return run(begin(OpType::ALLGATHER_COALESCED, "covey:all_gather", options), [&](Operation &op) {
        for (const Tensors &list : per_rank(op, outputs, size_))
            expect_pairs(op, list.size(), inputs.size());
        for (size_t i = 0; i < inputs.size(); i++) {
            Tensors column;
            for (const Tensors &list : outputs)
                column.push_back(list[i]);
            add_allgather(op, column, inputs[i], rank_);
        }
    });
}

static const void *block_of(const Buffer &whole, const Tensor &block, int rank)
{
    return static_cast<const char *>(whole.data) + rank * block.nbytes();
}

WorkHandle Backend::allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                                    const c10d::AllgatherOptions &options)
{
    return run(begin(OpType::_ALLGATHER_BASE, "covey:all_gather", options), [&](Operation &op) {
        expect_pairs(op, outputs.size(), inputs.size());
        for (size_t i = 0; i < inputs.size(); i++) {
            Buffer out = op.output(outputs[i]);
            expect_blocks(op, outputs[i], inputs[i], size_);
            Buffer in = op.input_beside(inputs[i], out, block_of(out, inputs[i], rank_));
            op.calls.push_back({CALL(covey_allgather, in.data, out.data, in.count, in.dtype, opts),
                                shape_of(inputs[i])});
        }
    });
}

WorkHandle Backend::_allgather_base(Tensor &output, Tensor &input,
                                    const c10d::AllgatherOptions &options)
{
    Tensors outputs{output}, inputs{input};
    return allgather_into_tensor_coalesced(outputs, inputs, options);
}

/* ---- Reduce-scatter ---- */

WorkHandle Backend::reduce_scatter(Tensors &outputs, std::vector<Tensors> &inputs,
                                   const c10d::ReduceScatterOptions &options)
{
    return run(begin(OpType::REDUCE_SCATTER, "covey:reduce_scatter", options), [&](Operation &op) {
        const Tensor &output = only(op, outputs);
        Buffer out = op.output(output);
        const Tensors &list = per_rank(op, only(op, inputs), size_);
        expect_blocks(op, list[rank_], output, 1);
        Blocks in = op.input(list, output);
        Reduction r = op.reduction(options.reduceOp, output);
        if (in.are_even())
            op.calls.push_back(
                {CALL(covey_reduce_scatter, in.data, out.data, out.count, out.dtype, r.op, opts),
                 shape_of(list), r.scale});
        else
            op.calls.push_back({CALL(covey_reduce_scatterv, in.data, out.data, in.counts.data(),
                                     nullptr, out.dtype, r.op, opts),
                                0, r.scale});
    });
}

WorkHandle Backend::reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                                    const c10d::ReduceScatterOptions &options)
{
    auto build = [&](Operation &op) {
        expect_pairs(op, outputs.size(), inputs.size());
        for (size_t i = 0; i < inputs.size(); i++) {
            Buffer out = op.output(outputs[i]);
            expect_blocks(op, inputs[i], outputs[i], size_);
            Buffer in = op.input_beside(inputs[i], out, block_of(out, outputs[i], -rank_));
            Reduction r = op.reduction(options.reduceOp, inputs[i]);
            op.calls.push_back(
                {CALL(covey_reduce_scatter, in.data, out.data, out.count, out.dtype, r.op, opts),
                 shape_of(outputs[i]), r.scale});
        }
    };
    return run(begin(OpType::_REDUCE_SCATTER_BASE, "covey:reduce_scatter", options), build);
}

WorkHandle Backend::_reduce_scatter_base(Tensor &output, Tensor &input,
                                         const c10d::ReduceScatterOptions &options)
{
    Tensors outputs{output}, inputs{input};
    return reduce_scatter_tensor_coalesced(outputs, inputs, options);
}

/* ---- Gather, scatter and all-to-all ---- */

/* No rank knows whether the others' blocks are even, so these always take the uneven forms. */

WorkHandle Backend::gather(std::vector<Tensors> &outputs, Tensors &inputs,
                           const c10d::GatherOptions &options)
{
    return run(begin(OpType::GATHER, "covey:gather", options), [&](Operation &op) {
        int root = options.rootRank;
        Buffer in = op.input(only(op, inputs));
        Blocks out;
        if (root == rank_)
            out = op.output(per_rank(op, only(op, outputs), size_), inputs[0]);
        op.calls.push_back({CALL(covey_gatherv, in.data, in.count, out.data, out.counts.data(),
                                 nullptr, in.dtype, root, opts)});
    });
}

#ifdef C10D_BACKEND_HAS_RECONFIGURE
WorkHandle Backend::gather_single(Tensor &output, Tensor &input, const c10d::GatherOptions &options)
{
    return run(begin(OpType::GATHER, "covey:gather", options), [&](Operation &op) {
        int root = options.rootRank;
        Buffer out;
        if (root == rank_) {
            out = op.output(output);
            expect_blocks(op, output, input, size_);
        }
        Buffer in = op.input_beside(input, out, nullptr);
        op.calls.push_back({CALL(covey_gather, in.data, out.data, in.count, in.dtype, root, opts),
                            shape_of(input)});
    });
}
#endif

WorkHandle Backend::scatter(Tensors &outputs, std::vector<Tensors> &inputs,
                            const c10d::ScatterOptions &options)
{
    return run(begin(OpType::SCATTER, "covey:scatter", options), [&](Operation &op) {
        int root = options.rootRank;
        Buffer out = op.output(only(op, outputs));
        Blocks in;
        if (root == rank_)
            in = op.input(per_rank(op, only(op, inputs), size_), outputs[0]);
        op.calls.push_back({CALL(covey_scatterv, in.data, in.counts.data(), nullptr, out.data,
                                 out.count, out.dtype, root, opts)});
    });
}

WorkHandle Backend::alltoall(Tensors &outputs, Tensors &inputs,
                             const c10d::AllToAllOptions &options)
{
    return run(begin(OpType::ALLTOALL, "covey:all_to_all", options), [&](Operation &op) {
        const Tensor &like = per_rank(op, inputs, size_)[0];
        Blocks in = op.input(inputs, like), out = op.output(per_rank(op, outputs, size_), like);
        op.calls.push_back({CALL(covey_alltoallv, in.data, in.counts.data(), nullptr, out.data,
                                 out.counts.data(), nullptr, in.dtype, opts)});
    });
}

/* `rows` divides the first dimension among the ranks, and evenly if it is empty. */
static Counts split_rows(const Operation &op, const Tensor &tensor, const Buffer &buffer,
                         std::vector<int64_t> rows, int size)
{
    int64_t total = tensor.dim() ? tensor.size(0) : 1;
    if (rows.empty())
        rows.assign(size, total / size);
    bool negative = *std::min_element(rows.begin(), rows.end()) < 0;
    if (negative || std::accumulate(rows.begin(), rows.end(), int64_t{0}) != total)
        op.refuse(c10::str("the split sizes ", at::IntArrayRef(rows),
                           " do not add up to the first dimension of ", tensor.sizes()));
    Counts counts;
    for (int64_t share : per_rank(op, rows, size))
        counts.push_back(share ? share * (buffer.count / total) : 0);
    return counts;
}

WorkHandle Backend::alltoall_base(Tensor &output, Tensor &input,
                                  std::vector<int64_t> &output_splits,
                                  std::vector<int64_t> &input_splits,
                                  const c10d::AllToAllOptions &options)
{
    return run(begin(OpType::ALLTOALL_BASE, "covey:all_to_all", options), [&](Operation &op) {
        Buffer out = op.output(output);
        op.expect_type(output, input);
        Buffer in = op.input_beside(input, out, nullptr);
        Counts sent = split_rows(op, input, in, input_splits, size_);
        Counts received = split_rows(op, output, out, output_splits, size_);
        op.calls.push_back({CALL(covey_alltoallv, in.data, sent.data(), nullptr, out.data,
                                 received.data(), nullptr, in.dtype, opts)});
    });
}

/* ---- Barriers ---- */

/* As NCCL's does, it first waits for the GPU. */
WorkHandle Backend::barrier(const c10d::BarrierOptions &options)
{
    synchronize();
    return run(begin(OpType::BARRIER, "covey:barrier", options), [this](Operation &op) {
        op.forerunners = remembered();
        op.calls.push_back({covey_barrier});
    });
}

/* Every barrier names the rank that is missing. */
void Backend::monitoredBarrier(const c10d::BarrierOptions &given, bool name_all)
{
    c10d::BarrierOptions options = given;
    options.asyncOp = false;
    if (options.timeout == kNoTimeout)
        options.timeout = milliseconds(1);
    try {
        barrier(options);
    } catch (const c10::DistBackendError &problem) {
        fail(problem.msg() + (name_all ? host()->describe_the_unwell() : ""));
    }
}

/* ---- Messages ---- */

WorkHandle Backend::send(Tensors &tensors, int peer, int tag)
{
    return run({OpType::SEND, "covey:send", c10d::kUnsetTimeout, true}, [&](Operation &op) {
        Buffer b = op.input(only(op, tensors));
        op.results = tensors;
        op.calls.push_back(
            {CALL(covey_send, b.data, b.count, b.dtype, peer, tag, opts), 0, nullptr, true});
    });
}

WorkHandle Backend::recv(Tensors &tensors, int peer, int tag)
{
    return run({OpType::RECV, "covey:recv", c10d::kUnsetTimeout, true}, [&](Operation &op) {
        Buffer b = op.output(only(op, tensors));
        op.source = std::make_shared<int>(peer);
        op.calls.push_back(
            {CALL(covey_recv, b.data, b.count, b.dtype, peer, tag, opts), 0, nullptr, true});
    });
}

WorkHandle Backend::recvAnysource(Tensors &tensors, int tag)
{
    auto build = [&](Operation &op) {
        Buffer b = op.output(only(op, tensors));
        op.source = std::make_shared<int>(-1);
        /* A graph outlives the work, and nobody could ask it for the source. */
        int *source = op.is_on_gpu() && is_capturing(cuda().getStream(*op.device))
                          ? nullptr
                          : op.source.get();
        op.calls.push_back(
            {CALL(covey_recv_any, b.data, b.count, b.dtype, source, tag, opts), 0, nullptr, true});
    };
    return run({OpType::RECVANYSOURCE, "covey:recvAnySource", c10d::kUnsetTimeout, true}, build);
}

#undef CALL

} // namespace covey
