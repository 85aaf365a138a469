#include "tests/support/StateInputs.h"

#include "tools/ops/StateUpdate/Inputs.h"

#include <cstring>

namespace lanewise::harness {
namespace {

void setSlots(const Tensors &tensors, int64_t row, double slot) {
  const HostTensor &indices = tensors.at("state_batch_indices");
  indices.view({indices.strides[0]}, {1}, row * indices.strides[0]).fill(slot);
}

/// Gives a tensor of `rank` axes one more, with the stride that a dense tensor has there.
void addAxis(Tensors &tensors, const std::string &name, int rank, int axis) {
  if (!tensors.contains(name) || std::ssize(tensors.at(name).shape) != rank)
    return;
  HostTensor &tensor = tensors.at(name);
  tensor.shape.insert(tensor.shape.begin() + axis, 1);
  const int64_t stride = tensor.strides[axis - 1];
  tensor.strides.insert(tensor.strides.begin() + axis, stride);
}

} // namespace

void fuseProjection(Tensors &tensors) {
  const HostTensor x = tensors.at("x");
  Dims shape(x.shape.begin(), x.shape.end() - 2);
  const size_t tokenAxis = shape.size() - 1;
  std::vector<HostTensor *> parts;
  int64_t width = 0, offset = 0;
  for (const char *name : {"z", "x", "B", "C", "dt"})
    if (tensors.contains(name) && tensors.at(name).dtype == x.dtype)
      width += parts.emplace_back(&tensors.at(name))->strides[tokenAxis];
  shape.push_back(width);
  const HostTensor projection(x.dtype, shape);
  const int64_t bytes = bytesOf(x.dtype);
  for (HostTensor *part : parts) {
    const int64_t partWidth = part->strides[tokenAxis];
    for (int64_t token = 0; token < projection.count() / width; ++token)
      std::memcpy(projection.data + (token * width + offset) * bytes,
                  part->data + token * partWidth * bytes, partWidth * bytes);
    Dims strides = part->strides;
    std::copy_n(projection.strides.begin(), tokenAxis + 1, strides.begin());
    *part = projection.view(part->shape, strides, offset);
    offset += partWidth;
  }
}

void addOptionalAxes(Tensors &tensors) {
  for (const char *name : {"x", "dt", "z", "out", "B", "C"})
    addAxis(tensors, name, 3, 1);
  addAxis(tensors, "state_scale", 3, 3);
  for (const char *name : {"state_batch_indices", "dst_state_batch_indices"})
    addAxis(tensors, name, 1, 1);
}

void dropSingleHeads(Tensors &tensors) {
  if (tensors.at("x").shape.size() == 3)
    for (const char *name : {"x", "dt", "z", "out", "B", "C"})
      dropAxis(tensors, name, 1);
  for (const char *name : {"state", "state_scale"})
    dropAxis(tensors, name, 1);
  for (const char *name : {"A", "D", "dt_bias"})
    dropAxis(tensors, name, 0);
}

void padRow(const Tensors &tensors, int64_t row) { setSlots(tensors, row, -1); }

void misplaceRow(const Tensors &tensors, int64_t row) {
  // A wide one looks like slot 0 once it is cut to 32 bits.
  setSlots(tensors, row, tensors.at("state_batch_indices").dtype == DType::I64 ? 0x1p32 : 0x1p30);
}

} // namespace lanewise::harness
