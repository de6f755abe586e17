/* Sparse allreduce: every rank gathers all entries, and sums them in the order of the ranks. */
#include "backend.h"

namespace covey
{

WorkHandle Backend::allreduce_sparse(Tensors &tensors, const c10d::AllreduceOptions &options)
{
    at::NoGradGuard no_grad;
    Tensor counts = at::empty({size_}, at::kLong), mine, count;
    Operation first(c10d::OpType::_ALLREDUCE_SPARSE, "covey:all_reduce", options.timeout, false);
    run(std::move(first), [&](Operation &op) {
        if (tensors.size() != 1 || !tensors[0].is_sparse())
            op.refuse("it takes one sparse COO tensor");
        if (options.reduceOp.op_ != c10d::ReduceOp::SUM &&
            options.reduceOp.op_ != c10d::ReduceOp::AVG)
            op.refuse("sparse tensors take only SUM and AVG");
        if (std::lock_guard lock(mutex_); is_batching())
            op.refuse("a sparse tensor cannot be coalesced with other calls");
        mine = tensors[0].coalesce();
        count = at::scalar_tensor(mine._nnz(), at::kLong);
        Buffer in = op.input(count), out = op.output(counts);
        auto gather = [=](covey_comm *comm, const covey_opts *opts) {
            return covey_allgather(comm, in.data, out.data, 1, in.dtype, opts);
        };
        op.inputs = tensors;
        op.calls.push_back({gather, shape_of(mine) + mine.numel()});
    });

    auto gather_rows = [&](const Tensor &rows) {
        std::vector<int64_t> shares(counts.data_ptr<int64_t>(), counts.data_ptr<int64_t>() + size_);
        std::vector<int64_t> sizes = rows.sizes().vec();
        sizes[0] = counts.sum().item<int64_t>();
        Tensor all = at::empty(sizes, rows.options());
        std::vector<Tensors> outputs{all.split_with_sizes(shares)};
        Tensors inputs{rows};
        allgather(outputs, inputs, {options.timeout, false});
        return all;
    };
    Tensor indices = gather_rows(mine._indices().t()).t(), values = gather_rows(mine._values());
    /* Indices that a failure has spoilt must not be used. */
    if (mine.is_cuda())
        synchronize();
    Tensor sum =
        at::_sparse_coo_tensor_unsafe(indices, values, mine.sizes(), mine.options()).coalesce();
    tensors[0].copy_(options.reduceOp.op_ == c10d::ReduceOp::AVG ? sum / size_ : sum);
    if (mine.is_cuda())
        synchronize();

    Operation done(c10d::OpType::_ALLREDUCE_SPARSE, "covey:all_reduce", options.timeout, true);
    done.results = tensors;
    done.device = mine.device();
    return HostWork::start(std::move(done), host(), sequence_, {});
}

} // namespace covey
