/* What one method of the backend, or one coalesced batch, asks of Covey: C calls on dense buffers,
 * the tensors that must live until they end, and the copies that are due then. */
#pragma once

#include <optional>

#include <torch/csrc/distributed/c10d/Types.hpp>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "communicator.h"

namespace covey
{

using at::Tensor;
using Tensors = std::vector<Tensor>;
using Counts = std::vector<size_t>;

/* A dense tensor as Covey sees it. Types that Covey lacks go as several smaller elements. */
struct Buffer {
    Buffer() = default;
    explicit Buffer(const Tensor &dense);

    void *data = nullptr;
    size_t count = 0;
    covey_dtype dtype = COVEY_UINT8;
};

/* The tensors of a list, end to end. */
struct Blocks : Buffer {
    using Buffer::Buffer;
    Counts counts;

    bool are_even() const;
};

struct Reduction {
    covey_op op = COVEY_SUM;
    const void *scale = nullptr;
};

/* For covey_opts.shape. Dimensions of size 1 do not count, and it is 0 where count and type say
 * all.
 */
uint64_t shape_of(const Tensor &tensor);
uint64_t shape_of(const Tensors &tensors);

class Operation
{
  public:
    struct Call {
        std::function<covey_status(covey_comm *, const covey_opts *)> make;
        uint64_t shape = 0;
        const void *scale = nullptr;
        bool is_message = false;
    };

    Operation(c10d::OpType type, const char *title, milliseconds timeout, bool async)
        : type(type), title(title), timeout(timeout), async(async)
    {
    }

    c10d::OpType type;
    const char *title; /* for the profiler: "covey:" and the name */
    milliseconds timeout;
    bool async;
    bool is_one_sided = false; /* its calls count as messages, but are on a window */
    std::optional<at::Device> device;
    c10::SmallVector<Call, 1> calls;
    Tensors inputs, results, held;
    /* Earlier work whose calls end before these do, and whose copies are to be done by then. */
    std::vector<c10::intrusive_ptr<c10d::Work>> forerunners;
    std::shared_ptr<int> source; /* of a received message */

    const char *name() const;
    bool is_on_gpu() const;
    /* Those that stand for it in a profile or an error. */
    const Tensors &profiled() const;
    [[noreturn]] void refuse(const std::string &why) const;

    /* Each takes a tensor of any layout, and stands a dense copy in for it where that is needed. */
    Buffer input(const Tensor &tensor);
    Buffer output(const Tensor &tensor);
    Buffer in_place(const Tensor &tensor);
    /* An input that is copied if it overlaps `output`, unless it starts at `place`. */
    Buffer input_beside(const Tensor &tensor, const Buffer &output, const void *place);
    /* `like` gives the type that all must have. */
    Blocks input(const Tensors &tensors, const Tensor &like);
    Blocks output(const Tensors &tensors, const Tensor &like);

    void expect_type(const Tensor &tensor, const Tensor &like) const;
    Reduction reduction(const c10d::ReduceOp &op, const Tensor &like);

    void append(Operation &&other);
    bool has_copies() const;
    /* Once the calls have succeeded, or behind them on their stream. */
    void copy_out() const;
    /* "; here, on rank 3, the tensor is Float[2, 3]" */
    std::string describe_tensor(uint64_t rank) const;

  private:
    void admit(const Tensor &tensor);
    void admit_output(const Tensor &tensor);
    void claim(at::Device place);
    Tensor dense(const Tensor &tensor, bool keeps_values);
    Blocks flat(const Tensors &tensors, const Tensor &like, Tensors &parts);

    std::vector<std::pair<Tensor, Tensor>> copies_; /* to, from */
};

} // namespace covey
