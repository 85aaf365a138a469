// What float32 arithmetic can make of an exact number, on any target.
#pragma once

#include <cmath>
#include <string_view>

namespace lanewise::reference {

constexpr double floatEpsilon = 0x1p-23;
/// A result below this may be flushed to 0.
constexpr double leastNormal = 0x1p-126;

/// A float64 value, and how far from it a float32 computation may land.
struct Bounded {
  double value = 0, error = 0;
};

/// The relative error of exp: a few units of its own, and the rounding of its argument as the base
/// changes.
inline double expRounding(double x) { return (4 + 2 * std::abs(x)) * floatEpsilon; }

/// The error that an operation adds, given its operands and its exact result.
using Rounding = double (*)(double x, double y, double result);

/// Of an operator or a function of the mod language.
Rounding roundingOf(std::string_view op);

} // namespace lanewise::reference
