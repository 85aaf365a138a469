#pragma once

#include "tools/reference/Element.h"

#include <initializer_list>
#include <string>
#include <vector>

namespace lanewise::reference {

using Dims = std::vector<int64_t>;

/// A strided tensor in host memory that something else owns. Strides count elements.
struct View {
  DType dtype = DType::F32;
  Dims shape, strides;
  std::byte *data = nullptr;

  /// Axes that `index` leaves out are at 0.
  std::byte *at(std::initializer_list<int64_t> index) const {
    int64_t offset = 0;
    for (size_t axis = 0; int64_t position : index)
      offset += position * strides[axis++];
    return data + offset * bytesOf(dtype);
  }

  double get(std::initializer_list<int64_t> index) const { return loadReal(dtype, at(index)); }
  int64_t integer(std::initializer_list<int64_t> index) const {
    return loadInteger(dtype, at(index));
  }
  /// Of its elements, those that an axis of stride 0 repeats counted once.
  double bytes() const {
    double total = bytesOf(dtype);
    for (size_t axis = 0; axis < shape.size(); ++axis)
      total *= strides[axis] == 0 ? 1 : double(shape[axis]);
    return total;
  }
  void set(std::initializer_list<int64_t> index, double value) const {
    storeReal(dtype, at(index), value);
  }
};

/// "[2, 16, 128]".
inline std::string toString(const Dims &dims) {
  std::string text;
  for (int64_t size : dims)
    text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

} // namespace lanewise::reference
