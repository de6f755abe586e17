#include "operation.h"

#include <algorithm>
#include <cmath>

#include <ATen/MemoryOverlap.h>

namespace covey
{

/* Like the C calls, the copies around them are no business of autograd's. */
using Unrecorded = at::AutoDispatchBelowADInplaceOrView;

/* ---- Types ---- */

static std::optional<covey_dtype> dtype_of(at::ScalarType type)
{
    static constexpr std::pair<at::ScalarType, covey_dtype> table[] = {
        {at::kFloat, COVEY_FLOAT32},
        {at::kBFloat16, COVEY_BFLOAT16},
        {at::kHalf, COVEY_FLOAT16},
        {at::kDouble, COVEY_FLOAT64},
        {at::kLong, COVEY_INT64},
        {at::kInt, COVEY_INT32},
        {at::kShort, COVEY_INT16},
        {at::kChar, COVEY_INT8},
        {at::kByte, COVEY_UINT8},
        {at::kUInt16, COVEY_UINT16},
        {at::kUInt32, COVEY_UINT32},
        {at::kUInt64, COVEY_UINT64},
        {at::kBool, COVEY_BOOL},
        {at::kFloat8_e4m3fn, COVEY_FLOAT8_E4M3},
        {at::kFloat8_e5m2, COVEY_FLOAT8_E5M2},
    };
    for (auto [theirs, ours] : table)
        if (theirs == type)
            return ours;
    return std::nullopt;
}

static size_t count_of(const Tensor &tensor)
{
    at::ScalarType part = c10::toRealValueType(tensor.scalar_type());
    return tensor.nbytes() / (dtype_of(part) ? c10::elementSize(part) : 1);
}

Buffer::Buffer(const Tensor &dense)
    : data(dense.data_ptr()), count(count_of(dense)),
      dtype(dtype_of(c10::toRealValueType(dense.scalar_type())).value_or(COVEY_UINT8))
{
}

bool Blocks::are_even() const
{
    return std::equal(counts.begin() + 1, counts.end(), counts.begin());
}

static uint64_t mix(uint64_t digest, uint64_t value)
{
    digest = (digest ^ value) * 0x9e3779b97f4a7c15 + 1;
    return digest ^ digest >> 32;
}

uint64_t shape_of(const Tensor &tensor)
{
    uint64_t digest = mix(0, static_cast<uint64_t>(tensor.scalar_type()));
    int dimensions = 0;
    for (int64_t size : tensor.sizes())
        if (size != 1) {
            digest = mix(digest, size);
            dimensions++;
        }
    return dimensions > 1 || !dtype_of(tensor.scalar_type()) ? digest : 0;
}

uint64_t shape_of(const Tensors &tensors)
{
    uint64_t digest = 0;
    for (const Tensor &tensor : tensors)
        if (shape_of(tensor) != shape_of(tensors[0]))
            digest = mix(digest, shape_of(tensor));
    return shape_of(tensors[0]) + digest;
}

Reduction Operation::reduction(const c10d::ReduceOp &op, const Tensor &like)
{
    using Op = c10d::ReduceOp;
    static constexpr covey_op ours[] = {COVEY_SUM, COVEY_AVG, COVEY_PROD,
                                        COVEY_MIN, COVEY_MAX, COVEY_AND,
                                        COVEY_OR,  COVEY_XOR, COVEY_PREMUL_SUM};
    static_assert(Op::AVG == 1 && Op::BAND == 5 && Op::PREMUL_SUM == 8);
    at::ScalarType part = c10::toRealValueType(like.scalar_type());
    if (op.op_ >= std::size(ours))
        refuse("Covey does not know this ReduceOp");
    if (!dtype_of(part))
        refuse(c10::str(like.scalar_type(), " tensors can be moved, but not reduced"));
    if (like.is_complex() && op.op_ != Op::SUM && op.op_ != Op::AVG && op.op_ != Op::PREMUL_SUM)
        refuse("complex tensors take only SUM, AVG and PREMUL_SUM");
    if (op.op_ != Op::PREMUL_SUM)
        return {ours[op.op_]};

    auto *factor = static_cast<c10d::NCCLPreMulSumSupplement *>(op.supplement_.get());
    if (!factor)
        refuse("PREMUL_SUM lacks its factor");
    Unrecorded unrecorded;
    const Tensor &given = factor->tensor_factor;
    double number = factor->double_factor;
    bool integers = c10::isIntegralType(part, false);
    /* From 2^53 on, a double may be another number than the one that the caller wrote. */
    if (integers && !(given.defined() ? c10::isIntegralType(given.scalar_type(), true)
                                      : std::trunc(number) == number && std::abs(number) < 0x1p53))
        refuse(c10::str("PREMUL_SUM on ", part,
                        " tensors needs as its factor an integer tensor, "
                        "or a whole number below 2^53"));
    at::ScalarType type = integers || part == at::kDouble ? part : at::kFloat;
    Tensor scale = given.defined() ? given.to(given.is_cpu() ? given.device() : like.device(), type)
                   : integers      ? at::scalar_tensor(int64_t(number), at::kLong).to(type)
                                   : at::scalar_tensor(number, type);
    return {COVEY_PREMUL_SUM, held.emplace_back(scale).data_ptr()};
}

/* ---- Checks ---- */

const char *Operation::name() const
{
    return title + strlen("covey:");
}

bool Operation::is_on_gpu() const
{
    return device && device->is_cuda();
}

const Tensors &Operation::profiled() const
{
    return inputs.empty() ? results : inputs;
}

void Operation::refuse(const std::string &why) const
{
    fail(c10::str(name(), ": ", why));
}

void Operation::claim(at::Device place)
{
    if (device && *device != place)
        refuse(c10::str("its tensors are on both ", *device, " and ", place));
    device = place;
}

void Operation::admit(const Tensor &tensor)
{
    if (!tensor.is_cpu() && !tensor.is_cuda())
        refuse(c10::str("the tensor is on ", tensor.device(), "; Covey serves cpu and cuda"));
    if (tensor.layout() != at::kStrided || tensor.is_nested())
        refuse("the tensor is not dense; only all_reduce takes sparse COO tensors");
    if (tensor.is_quantized())
        refuse("the tensor is quantized; pass its int_repr()");
    claim(tensor.device());
}

void Operation::admit_output(const Tensor &tensor)
{
    admit(tensor);
    if (!tensor.is_contiguous() && at::has_internal_overlap(tensor) == at::MemOverlap::Yes)
        refuse("the result cannot go into an expanded tensor; pass a clone() of it");
    results.push_back(tensor);
}

void Operation::expect_type(const Tensor &tensor, const Tensor &like) const
{
    if (tensor.scalar_type() != like.scalar_type())
        refuse(
            c10::str("its tensors are both ", like.scalar_type(), " and ", tensor.scalar_type()));
}

std::string Operation::describe_tensor(uint64_t rank) const
{
    const Tensors &tensors = profiled();
    return tensors.empty() ? ""
                           : c10::str("; here, on rank ", rank, ", the tensor is ",
                                      tensors[0].scalar_type(), tensors[0].sizes());
}

/* ---- Buffers ---- */

Tensor Operation::dense(const Tensor &tensor, bool keeps_values)
{
    if (tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg())
        return tensor;
    Unrecorded unrecorded;
    Tensor copy = held.emplace_back(at::empty(tensor.sizes(), tensor.options()));
    return keeps_values ? copy.copy_(tensor) : copy;
}

Buffer Operation::input(const Tensor &tensor)
{
    admit(tensor);
    inputs.push_back(tensor);
    return Buffer(dense(tensor, true));
}

Buffer Operation::output(const Tensor &tensor)
{
    admit_output(tensor);
    Tensor target = dense(tensor, false);
    if (!target.is_same(tensor))
        copies_.emplace_back(tensor, target);
    return Buffer(target);
}

Buffer Operation::in_place(const Tensor &tensor)
{
    admit_output(tensor);
    Tensor target = dense(tensor, true);
    if (!target.is_same(tensor))
        copies_.emplace_back(tensor, target);
    return Buffer(target);
}

Buffer Operation::input_beside(const Tensor &tensor, const Buffer &output, const void *place)
{
    Buffer given = input(tensor);
    if (!given.count || given.data == place)
        return given;
    auto from = reinterpret_cast<uintptr_t>(given.data),
         to = reinterpret_cast<uintptr_t>(output.data);
    size_t element = tensor.nbytes() / given.count;
    if (from + tensor.nbytes() <= to || to + output.count * element <= from)
        return given;
    Unrecorded unrecorded;
    return Buffer(held.emplace_back(tensor.clone()));
}

Blocks Operation::flat(const Tensors &tensors, const Tensor &like, Tensors &parts)
{
    int64_t total = 0;
    for (const Tensor &tensor : tensors) {
        expect_type(tensor, like);
        total += tensor.numel();
    }
    Tensor whole = held.emplace_back(at::empty({total}, like.options()));
    Blocks blocks(whole);
    int64_t start = 0;
    for (const Tensor &tensor : tensors) {
        parts.push_back(whole.narrow(0, start, tensor.numel()).view(tensor.sizes()));
        blocks.counts.push_back(count_of(tensor));
        start += tensor.numel();
    }
    return blocks;
}

Blocks Operation::input(const Tensors &tensors, const Tensor &like)
{
    Unrecorded unrecorded;
    Tensors parts;
    for (const Tensor &tensor : tensors)
        admit(inputs.emplace_back(tensor));
    Blocks blocks = flat(tensors, like, parts);
    for (size_t i = 0; i < tensors.size(); i++)
        parts[i].copy_(tensors[i]);
    return blocks;
}

Blocks Operation::output(const Tensors &tensors, const Tensor &like)
{
    Unrecorded unrecorded;
    Tensors parts;
    for (const Tensor &tensor : tensors)
        admit_output(tensor);
    Blocks blocks = flat(tensors, like, parts);
    for (size_t i = 0; i < tensors.size(); i++)
        copies_.emplace_back(tensors[i], parts[i]);
    return blocks;
}

bool Operation::has_copies() const
{
    return !copies_.empty();
}

void Operation::copy_out() const
{
    for (const auto &work : forerunners)
        for (Waiting waiting(milliseconds(10000)); !work->isCompleted() && waiting.pause();)
            continue;
    for (const auto &[to, from] : copies_) {
        Unrecorded unrecorded;
        to.copy_(from);
    }
}

template <typename Items> static void move_onto(Items &to, Items &from)
{
    std::move(from.begin(), from.end(), std::back_inserter(to));
}

void Operation::append(Operation &&other)
{
    if (other.type == c10d::OpType::RECVANYSOURCE)
        refuse("a receive from any rank cannot be coalesced");
    if (other.type == c10d::OpType::BARRIER)
        refuse("a barrier cannot be coalesced");
    if (other.device)
        claim(*other.device);
    move_onto(calls, other.calls);
    move_onto(inputs, other.inputs);
    move_onto(results, other.results);
    move_onto(held, other.held);
    move_onto(copies_, other.copies_);
}

} // namespace covey
