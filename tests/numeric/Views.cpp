#include "tests/numeric/Views.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

namespace lanewise::numeric {
namespace {

/// In row-major order.
std::vector<double> valuesOf(const HostTensor &tensor) {
  std::vector<double> values(tensor.count());
  HostTensor(DType::F32, tensor.shape).generate([&](const Dims &index, int64_t place) {
    return values[place] = valueAt(tensor, index);
  });
  return values;
}

} // namespace

double valueAt(const HostTensor &tensor, const Dims &index) {
  const int64_t offset =
      std::inner_product(index.begin(), index.end(), tensor.strides.begin(), int64_t(0));
  return reference::loadReal(tensor.dtype, tensor.data + offset * bytesOf(tensor.dtype));
}

HostTensor slice(const HostTensor &tensor, size_t axis, int64_t begin, int64_t end) {
  Dims shape = tensor.shape;
  shape[axis] = end - begin;
  return tensor.view(shape, tensor.strides, begin == end ? 0 : begin * tensor.strides[axis]);
}

HostTensor gather(const HostTensor &tensor, const Dims &rows) {
  Dims shape = tensor.shape;
  shape[0] = int64_t(rows.size());
  HostTensor result(tensor.dtype, shape);
  for (int64_t i = 0; i < shape[0]; ++i)
    copy(slice(tensor, 0, rows[i], rows[i] + 1), slice(result, 0, i, i + 1));
  return result;
}

void copy(const HostTensor &from, const HostTensor &to) {
  ASSERT_EQ(from.shape, to.shape);
  to.generate([&](const Dims &index, int64_t) { return valueAt(from, index); });
}

Dims stridesOf(const Dims &shape, const std::vector<size_t> &order, int64_t padding) {
  Dims strides(shape.size());
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride = stride * shape[order[i]] + padding;
  }
  return strides;
}

HostTensor rearranged(const HostTensor &tensor, const std::vector<size_t> &order, int64_t padding) {
  HostTensor result(tensor.dtype, tensor.shape, stridesOf(tensor.shape, order, padding), padding);
  copy(tensor, result);
  return result;
}

void expectAll(const HostTensor &tensor, double value) {
  const std::vector<double> values = valuesOf(tensor);
  for (size_t i = 0; i < values.size(); ++i)
    ASSERT_EQ(values[i], value) << "at element " << i << " of "
                                << reference::toString(tensor.shape);
}

void expectEqualBits(const HostTensor &a, const HostTensor &b) {
  ASSERT_EQ(a.shape, b.shape);
  const std::vector<double> left = valuesOf(a), right = valuesOf(b);
  for (size_t i = 0; i < left.size(); ++i) {
    const double x = left[i], y = right[i];
    ASSERT_TRUE(std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y))
        << std::hexfloat << x << " is not " << y << " at element " << i << " of "
        << reference::toString(a.shape);
  }
}

} // namespace lanewise::numeric
