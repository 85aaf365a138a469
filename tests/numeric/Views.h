// Parts and rearrangements of host tensors, and exact comparisons between them.
#pragma once

#include "tools/harness/HostTensor.h"

namespace lanewise::numeric {

using harness::Dims;
using harness::HostTensor;

double valueAt(const HostTensor &tensor, const Dims &index);
/// The view of [begin, end) along one axis.
HostTensor slice(const HostTensor &tensor, size_t axis, int64_t begin, int64_t end);
/// A new tensor of these entries of the first axis.
HostTensor gather(const HostTensor &tensor, const Dims &rows);
void copy(const HostTensor &from, const HostTensor &to);

/// `order` lists the axes from outermost to innermost. Each is padded by `padding` elements.
Dims stridesOf(const Dims &shape, const std::vector<size_t> &order, int64_t padding);
/// The same values in new memory, with the strides that `stridesOf` gives.
HostTensor rearranged(const HostTensor &tensor, const std::vector<size_t> &order, int64_t padding);

/// Fails the test at the first element that is not exactly `value`.
void expectAll(const HostTensor &tensor, double value);
/// Fails the test at the first element that differs. Every NaN counts as the same.
void expectEqualBits(const HostTensor &a, const HostTensor &b);

} // namespace lanewise::numeric
