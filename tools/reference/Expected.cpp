#include "tools/reference/Expected.h"

#include "tools/reference/Compare.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

namespace lanewise::reference {
namespace {

Dims indexOf(const Dims &shape, int64_t place) {
  Dims index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; place /= shape[axis])
    index[axis] = place % shape[axis];
  return index;
}

} // namespace

Rounder::Rounder(std::optional<DType> type)
    : exact(!type),
      factor(1 + (type ? epsilonOf(*type) / std::numeric_limits<double>::epsilon() : 1)) {}

Dense::Dense(const View &tensor)
    : shape(tensor.shape),
      values(std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies())) {
  const int bytes = bytesOf(tensor.dtype);
  for (int64_t first = 0; first < std::ssize(values); first += shape.back()) {
    const Dims index = indexOf(shape, first);
    const int64_t offset =
        std::inner_product(index.begin(), index.end(), tensor.strides.begin(), int64_t{0});
    for (int64_t i = 0; i < shape.back(); ++i)
      values[first + i] =
          loadReal(tensor.dtype, tensor.data + (offset + i * tensor.strides.back()) * bytes);
  }
}

double *Dense::at(std::initializer_list<int64_t> index) {
  int64_t place = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    place = place * shape[axis] + (axis < index.size() ? index.begin()[axis] : 0);
  return values.data() + place;
}

double largestOf(const Dense &tensor) {
  double largest = 0;
  for (const double value : tensor.values)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return largest;
}

void compareWhole(const std::string &name, const View &got, const Dense &exact, const Dense &plain,
                  double floor, CheckReport &report) {
  const Dense given(got);
  OutputError figures{name};
  for (size_t i = 0; i < exact.values.size(); ++i)
    if (std::isfinite(plain.values[i] - exact.values[i]))
      figures.plain = std::max(figures.plain, std::abs(plain.values[i] - exact.values[i]));
  figures.tolerance = std::max(
      {2 * figures.plain, floor, epsilonOf(got.dtype) * largestOf(exact) + tinyOf(got.dtype)});
  bool passed = true;
  for (size_t i = 0; i < exact.values.size(); ++i) {
    const double is = given.values[i], want = exact.values[i];
    const double error = std::isnan(is) && std::isnan(want) ? 0 : distance(is, want);
    figures.error = std::max(figures.error, error);
    if (error > figures.tolerance && std::exchange(passed, false))
      report.mismatches.push_back(
          describeElement(name, toString(indexOf(exact.shape, int64_t(i))), {}, is) +
          describeWanted(want, figures.tolerance));
  }
  report.gradients.push_back(figures);
}

} // namespace lanewise::reference
