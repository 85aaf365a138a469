// The transcendental unit, and conversions.

#include "tests/simulator/Amd/ComputeUnit.h"

#include <numbers>

namespace lanewise::simulator::amd {
namespace {

double radians(float turns) { return 2 * std::numbers::pi * std::remainder(double{turns}, 1); }

/// The host's functions stand for the unit's. Only the sine and cosine keep subnormals.
Semantics approximate(const Op &op) {
  static const std::vector<float (*)(float)> functions = {
      [](float x) { return flushed(std::exp2(x)); },
      [](float x) { return std::log2(flushed(x)); },
      [](float x) { return float(std::sin(radians(x))); },
      [](float x) { return float(std::cos(radians(x))); },
      [](float x) { return 1 / std::sqrt(flushed(x)); },
      [](float x) { return std::sqrt(flushed(x)); },
      [](float x) { return flushed(1 / flushed(x)); }};
  return [function = functions.at(op.integer("function"))](Warp &warp) {
    return warp.fill([&, x = warp.in(0)](int lane) { return bitsOf(function(toFloat(x[lane]))); });
  };
}

Semantics pack(const Op &op) {
  return [kind = parseType(op.attribute("element")).kind](Warp &warp) {
    auto half = [&](int i, int lane) { return fromReal(kind, toFloat(warp.in(i)[lane])); };
    return warp.fill([&](int lane) { return half(0, lane) | half(1, lane) << 16; });
  };
}

} // namespace

void addNumberOps(Decoders &d) {
  d["amd.approx"] = approximate;
  d["amd.pack"] = pack;
}

} // namespace lanewise::simulator::amd
