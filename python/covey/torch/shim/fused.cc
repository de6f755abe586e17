/* Collectives that work straight on a window. covey.torch has checked their tensors. */
#include "window.h"

namespace covey
{

namespace
{

constexpr size_t MOST_BOXES = 65536; /* in one covey_get_boxes */

/* A dimension of a piece, with its strides in bytes. */
struct Axis {
    size_t length, from, to;
};

} // namespace

/* Innermost first, and as few as both layouts allow. The first is dense, and there are three or
 * more. */
static std::vector<Axis> axes_of(const Tensor &to, const Tensor &from)
{
    size_t item = to.itemsize();
    std::vector<Axis> axes{{1, item, item}};
    for (int64_t dim = to.dim() - 1; dim >= 0; dim--) {
        Axis next{size_t(to.size(dim)), from.stride(dim) * item, to.stride(dim) * item};
        Axis &last = axes.back();
        if (next.length == 1)
            continue;
        if (next.from == last.length * last.from && next.to == last.length * last.to)
            last.length *= next.length;
        else
            axes.push_back(next);
    }
    axes.resize(std::max<size_t>(axes.size(), 3), {1, 0, 0});
    return axes;
}

/* A box has three dimensions, so any others take a box for each index. */
static void add_boxes(std::vector<covey_box> &boxes, const Window::Piece &piece, const char *base)
{
    const auto &[to, from, peer] = piece;
    std::vector<Axis> axes = axes_of(to, from);
    covey_box first{};
    first.recv = to.data_ptr();
    first.offset = static_cast<const char *>(from.data_ptr()) - base;
    first.count = axes[0].length * (Buffer(to).count / to.numel());
    first.rows = axes[1].length;
    first.row_stride = axes[1].from;
    first.recv_row_stride = axes[1].to;
    first.planes = axes[2].length;
    first.plane_stride = axes[2].from;
    first.recv_plane_stride = axes[2].to;
    first.peer = peer;
    size_t n_boxes = to.numel() / (axes[0].length * first.rows * first.planes);
    for (size_t i = 0; i < n_boxes; i++) {
        covey_box &box = boxes.emplace_back(first);
        for (size_t dim = 3, rest = i; dim < axes.size(); rest /= axes[dim++].length) {
            box.offset += rest % axes[dim].length * axes[dim].from;
            box.recv = static_cast<char *>(box.recv) + rest % axes[dim].length * axes[dim].to;
        }
    }
}

/* An allreduce, since a barrier would not compare the ranks' arguments. */
void Window::fence(const Tensor &input, uint64_t digest)
{
    Operation op(c10d::OpType::ALLREDUCE, "covey:fence", c10d::kUnsetTimeout, false);
    op.inputs = {input};
    Buffer b = op.in_place(at::empty({1}, input.options().dtype(at::kByte)));
    auto call = [b](covey_comm *comm, const covey_opts *opts) {
        return covey_allreduce(comm, b.data, b.data, b.count, b.dtype, COVEY_MAX, opts);
    };
    op.calls.push_back({call, digest});
    backend()->launch(std::move(op));
}

void Window::fetch(const Tensor &input, const std::vector<Piece> &pieces,
                   const std::optional<c10d::ReduceOp> &how)
{
    const char *title = how ? "covey:reduce_scatter_offset" : "covey:all_to_all_nd";
    Operation op(c10d::OpType::UNKNOWN, title, c10d::kUnsetTimeout, false);
    covey_op reduction = how ? op.reduction(*how, input).op : COVEY_SUM;
    covey_dtype dtype = Buffer(input).dtype;
    std::vector<covey_box> boxes;
    const char *base = pointer(rank);
    for (const Piece &piece : pieces)
        if (std::get<0>(piece).numel())
            add_boxes(boxes, piece, base);
    if (!boxes.empty())
        run(std::move(op), [&](covey_window *window, const covey_opts *opts) {
            covey_status status = COVEY_OK;
            for (size_t done = 0; done < boxes.size() && status == COVEY_OK; done += MOST_BOXES)
                status =
                    covey_get_boxes(window, &boxes[done], std::min(boxes.size() - done, MOST_BOXES),
                                    dtype, reduction, opts);
            return status;
        });
    fence(input, 0);
}

void Window::alltoallv(const Tensor &send, const Tensor &send_counts, const Tensor &recv,
                       const Tensor &recv_counts)
{
    size_t capacity = recv.size(1), row_bytes = recv.nbytes() / (size * capacity);
    run("covey:all_to_allv", {}, [&](covey_window *window, const covey_opts *opts) {
        return covey_window_alltoallv(
            window, send.data_ptr(), static_cast<const uint64_t *>(send_counts.data_ptr()),
            recv.data_ptr(), static_cast<uint64_t *>(recv_counts.data_ptr()), capacity, row_bytes,
            opts);
    });
}

} // namespace covey
