#include "runtime/Launch/TensorArgument.h"

#include "runtime/Error.h"
#include "runtime/Launch/DLPack.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <span>

namespace lanewise {
namespace {

/// The inputs start with these. A size and a stride for each axis follow.
enum Input { Given, Address, Bytes, Rank, Axes };

/// No tensor reaches further from its first element, so offsets in bytes cannot overflow.
constexpr int64_t maxReach = int64_t{1} << 56;

int64_t sizeOf(const int64_t *inputs, int axis) { return inputs[Axes + 2 * axis]; }
int64_t strideOf(const int64_t *inputs, int axis) { return inputs[Axes + 2 * axis + 1]; }

std::string listOf(const int64_t *values, int count) {
  std::string text;
  for (int i = 0; i < count; ++i)
    text += (i > 0 ? ", " : "") + std::to_string(values[i]);
  return "[" + text + "]";
}

std::string typeName(DLDataType type) {
  if (const std::optional<DType> known = fromDLPack(type))
    return std::string(nameOf(*known));
  // DLPack's 8-bit floats, from its code 7 on.
  constexpr std::array floats = {
      "e3m4",   "e4m3 with infinities", "e4m3b11fnuz", "e4m3", "e4m3fnuz", "e5m2", "e5m2fnuz",
      "e8m0fnu"};
  if (const size_t index = type.code - 7U;
      index < floats.size() && type.bits == 8 && type.lanes == 1)
    return floats[index];
  return "DLPack type code " + std::to_string(type.code) + " of " + std::to_string(type.bits) +
         " bits" + (type.lanes == 1 ? "" : " and " + std::to_string(type.lanes) + " lanes");
}

void checkType(const TensorParam &param, const DLTensor &tensor) {
  const DLDataType wanted = toDLPack(param.dtype), got = tensor.dtype;
  const bool codeFits =
      got.code == wanted.code || (param.dtype == DType::Bool && got.code == kDLUInt);
  const bool bitsFit = got.bits == wanted.bits || (param.mayBeI64 && got.bits == 64);
  if (!codeFits || !bitsFit || got.lanes != 1)
    refuseTensor(param.name, &tensor,
                 "must have dtype " + std::string(nameOf(param.dtype)) +
                     (param.mayBeI64 ? " or i64" : ""));
}

/// The axes of `param` that `tensor` leaves out.
std::span<const int> lackedAxesOf(const TensorParam &param, const DLTensor &tensor) {
  if (tensor.ndim == param.rank)
    return {};
  const auto rankWithout = [&](const std::vector<int> &axes) {
    return param.rank - static_cast<int>(axes.size());
  };
  for (const std::vector<int> &axes : param.lackedAxes)
    if (rankWithout(axes) == tensor.ndim)
      return axes;
  std::string ranks = std::to_string(param.rank);
  for (const std::vector<int> &axes : param.lackedAxes)
    ranks +=
        (&axes == &param.lackedAxes.back() ? " or " : ", ") + std::to_string(rankWithout(axes));
  refuseTensor(param.name, &tensor, "must have rank " + ranks);
}

/// Returns whether the tensor is empty.
bool bindAxes(const TensorParam &param, const DLTensor &tensor, int64_t *inputs) {
  const std::span<const int> lacked = lackedAxesOf(param, tensor);
  if (tensor.ndim > 0 && !tensor.shape)
    refuseTensor(param.name, &tensor, "has a null shape");
  const bool empty = std::count(tensor.shape, tensor.shape + tensor.ndim, 0) > 0;
  int64_t dense = 1;
  for (int axis = param.rank - 1, given = tensor.ndim; axis >= 0; --axis) {
    const bool present = given > 0 && std::ranges::count(lacked, axis) == 0;
    given -= present ? 1 : 0;
    const int64_t size = present ? tensor.shape[given] : 1;
    if (size < 0)
      refuseTensor(param.name, &tensor, "has a negative size");
    const int64_t stride = present && tensor.strides && !empty ? tensor.strides[given] : dense;
    int64_t reach = 0;
    if (__builtin_mul_overflow(std::max<int64_t>(size - 1, 0), stride, &reach) ||
        reach > maxReach || reach < -maxReach ||
        __builtin_mul_overflow(dense, std::max<int64_t>(size, 1), &dense))
      refuseTensor(param.name, &tensor, "is too large to address");
    inputs[Axes + 2 * axis] = size;
    inputs[Axes + 2 * axis + 1] = size == 1 ? 0 : stride;
  }
  return empty;
}

/// Whether an element surely covers the byte `offset` past the first one's start. The answer is
/// exact for forward strides of which each steps past all that the finer ones reach.
bool covers(const TensorParam &param, const int64_t *inputs, uint64_t offset) {
  uint64_t left = offset >> std::countr_zero<uint64_t>(inputs[Bytes]), reach = 0;
  for (int axis = 0; axis < param.rank; ++axis)
    reach += std::max<int64_t>(strideOf(inputs, axis), 0) * (sizeOf(inputs, axis) - 1);
  if (left > reach)
    return false;
  // Each step goes as far as it can along the coarsest axis that is finer than the last one.
  for (int64_t coarser = maxReach + 1; left > 0;) {
    int64_t stride = 0, size = 0;
    for (int axis = 0; axis < param.rank; ++axis)
      if (strideOf(inputs, axis) > stride && strideOf(inputs, axis) < coarser) {
        stride = strideOf(inputs, axis);
        size = sizeOf(inputs, axis);
      }
    if (stride == 0)
      return false;
    left -= std::min<uint64_t>(left / stride, size - 1) * stride;
    coarser = stride;
  }
  return true;
}

} // namespace

std::vector<std::string> inputNames(const TensorParam &param) {
  std::vector<std::string> names = {param.name + ".given", param.name + ".address",
                                    param.name + ".bytes", param.name + ".rank"};
  for (int axis = 0; axis < param.rank; ++axis)
    for (const char *field : {".size[", ".stride["})
      names.push_back(param.name + field + std::to_string(axis) + "]");
  return names;
}

void bindTensor(const TensorParam &param, const DLTensor *tensor, bool needsData, int64_t *inputs) {
  if (!tensor) {
    if (!param.optional)
      refuseTensor(param.name, nullptr, "is missing");
    std::fill_n(inputs, Axes + 2 * param.rank, 0);
    return;
  }
  checkType(param, *tensor);
  const bool empty = bindAxes(param, *tensor, inputs);
  if (!tensor->data && !empty && needsData)
    refuseTensor(param.name, tensor, "has a null data pointer");
  const uint64_t address =
      tensor->data && !empty ? reinterpret_cast<uintptr_t>(tensor->data) + tensor->byte_offset : 0;
  const int bytes = tensor->dtype.bits / 8;
  if ((address & (bytes - 1)) != 0)
    refuseTensor(param.name, tensor,
                 "must start at a multiple of its element size, " + std::to_string(bytes) +
                     " bytes");
  inputs[Given] = 1;
  inputs[Address] = static_cast<int64_t>(address);
  inputs[Bytes] = bytes;
  inputs[Rank] = tensor->ndim;
}

bool overlapsItself(const TensorParam &param, const int64_t *inputs) {
  // There is no overlap if each axis steps past all that the finer axes reach.
  for (int axis = 0; axis < param.rank; ++axis) {
    if (sizeOf(inputs, axis) <= 1)
      continue;
    const int64_t stride = std::abs(strideOf(inputs, axis));
    int64_t reach = 0;
    for (int other = 0; other < param.rank; ++other) {
      const int64_t step = std::abs(strideOf(inputs, other));
      if (other != axis && step <= stride && sizeOf(inputs, other) > 1)
        reach += step * (sizeOf(inputs, other) - 1);
    }
    if (stride <= reach)
      return true;
  }
  return false;
}

bool overlap(const TensorParam &a, const int64_t *aInputs, const TensorParam &b,
             const int64_t *bInputs) {
  const auto aStart = static_cast<uint64_t>(aInputs[Address]);
  const auto bStart = static_cast<uint64_t>(bInputs[Address]);
  if (aStart == 0 || bStart == 0)
    return false;
  if (aStart > bStart)
    return overlap(b, bInputs, a, aInputs);
  return covers(a, aInputs, bStart - aStart);
}

bool sameView(const TensorParam &a, const int64_t *aInputs, const TensorParam &b,
              const int64_t *bInputs) {
  return a.dtype == b.dtype && a.rank == b.rank &&
         std::equal(aInputs, aInputs + Axes + 2 * a.rank, bInputs);
}

void refuseTensor(const std::string &name, const DLTensor *tensor, const std::string &cause) {
  constexpr int maxShownRank = 16;
  std::string message = "tensor '" + name + "' " + cause;
  if (!tensor)
    throw badInput(message);
  message += "; it is " + typeName(tensor->dtype);
  if (tensor->shape && tensor->ndim >= 0 && tensor->ndim <= maxShownRank)
    message +=
        " with shape " + listOf(tensor->shape, tensor->ndim) + " and " +
        (tensor->strides ? "strides " + listOf(tensor->strides, tensor->ndim) : "dense strides");
  else
    message += " with rank " + std::to_string(tensor->ndim);
  throw badInput(message);
}

} // namespace lanewise
