// A register holds a value's bits, with zeros above them.
#pragma once

#include "tests/simulator/Ir.h"

#include <bit>
#include <cmath>

namespace lanewise::simulator {

using Bits = uint64_t;

inline Bits lowBits(int count) { return count >= 64 ? ~Bits{0} : (Bits{1} << count) - 1; }
inline int64_t toSigned(Bits bits, int width) {
  return int64_t(bits << (64 - width)) >> (64 - width);
}

inline float toFloat(Bits bits) { return std::bit_cast<float>(uint32_t(bits)); }
inline Bits bitsOf(float value) { return std::bit_cast<uint32_t>(value); }

inline float flushed(float x) {
  return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x;
}

double toReal(Type::Kind kind, Bits bits);
/// Rounds to nearest even.
Bits fromReal(Type::Kind kind, double value);

/// Every value of F16, BF16 or E4M3, by its bits.
const std::vector<float> &valuesOf(Type::Kind kind);

} // namespace lanewise::simulator
