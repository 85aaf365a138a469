// A whole output as a reference has computed it, and its comparison with a kernel's.
#pragma once

#include "tools/reference/Check.h"

namespace lanewise::reference {

/// Rounds to a type's significant bits, as each step of plain PyTorch in that type does.
class Rounder {
public:
  /// With no type, it changes nothing.
  explicit Rounder(std::optional<DType> type = {});

  double operator()(double value) const {
    const double scaled = value * factor;
    return scaled - (scaled - value);
  }

  /// Its sums are float32's.
  double add(double sum, double term) const { return exact ? sum + term : float(sum + term); }

private:
  bool exact;
  double factor;
};

/// Dense doubles in the shape of a tensor.
class Dense {
public:
  Dense() = default;
  /// It starts with the tensor's contents.
  explicit Dense(const View &tensor);

  /// Axes that `index` leaves out are at 0.
  double *at(std::initializer_list<int64_t> index);

  Dims shape;
  std::vector<double> values;
};

using DenseTensors = std::map<std::string, Dense>;

/// Holds `got` to twice the largest error of `plain`, or to `floor` if that is more, or to a
/// rounding of its own type. Where `exact` is NaN, it must be too.
void compareWhole(const std::string &name, const View &got, const Dense &exact, const Dense &plain,
                  double floor, CheckReport &report);

/// Of the finite values.
double largestOf(const Dense &tensor);

} // namespace lanewise::reference
