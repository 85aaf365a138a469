#include "tools/reference/Rounding.h"

#include <algorithm>
#include <map>

namespace lanewise::reference {
namespace {

template <int Halves> double halfUnits(double, double, double result) {
  return Halves * floatEpsilon / 2 * std::abs(result) + leastNormal;
}

double exact(double, double, double) { return 0; }

/// A GPU's logarithm has an absolute error near 1.
double ofLog(double, double, double result) { return (4 * std::abs(result) + 2) * floatEpsilon; }

double ofPeriodic(double, double, double) { return 8 * floatEpsilon; }

/// Of a function that follows exp for negative x, and where exp hardly matters for positive x.
double ofExpTail(double x, double, double result) {
  return (expRounding(std::min(x, 0.0)) + 6 * floatEpsilon) * std::abs(result) +
         leastNormal * (1 + std::abs(x));
}

double ofExp(double x, double, double result) { return expRounding(x) * result + leastNormal; }

double ofPower(double x, double y, double result) {
  double logarithm = x == 0 ? 0 : std::abs(std::log2(std::abs(x)));
  return (4 + 2 * std::abs(y) * (1 + logarithm)) * floatEpsilon * std::abs(result) + leastNormal;
}

/// A GPU's has 19 good bits.
double ofTanh(double, double, double result) { return 0x1p-19 * std::abs(result) + leastNormal; }

} // namespace

Rounding roundingOf(std::string_view op) {
  static const std::map<std::string_view, Rounding> inexact = {
      {"+", halfUnits<1>},     {"-", halfUnits<1>},     {"*", halfUnits<1>},    {"/", halfUnits<4>},
      {"sqrt", halfUnits<2>},  {"rsqrt", halfUnits<4>}, {"exp2", halfUnits<8>}, {"exp", ofExp},
      {"**", ofPower},         {"log", ofLog},          {"log2", ofLog},        {"tanh", ofTanh},
      {"sin", ofPeriodic},     {"cos", ofPeriodic},     {"sigmoid", ofExpTail}, {"silu", ofExpTail},
      {"softplus", ofExpTail}, {"float", halfUnits<1>}};
  auto found = inexact.find(op);
  return found == inexact.end() ? exact : found->second;
}

} // namespace lanewise::reference
