#include "tests/simulator/Numbers.h"

#include "tools/reference/Element.h"

namespace lanewise::simulator {
namespace {

using enum Type::Kind;

DType narrowType(Type::Kind kind) {
  if (kind == E4M3)
    return DType::F8E4M3;
  return kind == F16 ? DType::F16 : DType::BF16;
}

std::vector<float> tabulate(Type::Kind kind) {
  std::vector<float> table(kind == E4M3 ? 1 << 8 : 1 << 16);
  for (Bits bits = 0; bits < table.size(); ++bits)
    table[bits] = float(toReal(kind, bits));
  return table;
}

} // namespace

double toReal(Type::Kind kind, Bits bits) {
  if (kind == F32)
    return toFloat(bits);
  if (kind == F64)
    return std::bit_cast<double>(bits);
  return reference::loadReal(narrowType(kind), reinterpret_cast<const std::byte *>(&bits));
}

Bits fromReal(Type::Kind kind, double value) {
  if (kind == F32)
    return bitsOf(float(value));
  if (kind == F64)
    return std::bit_cast<Bits>(value);
  Bits bits = 0;
  reference::storeReal(narrowType(kind), reinterpret_cast<std::byte *>(&bits), value);
  return bits;
}

const std::vector<float> &valuesOf(Type::Kind kind) {
  static const std::vector<float> f16 = tabulate(F16), bf16 = tabulate(BF16), e4m3 = tabulate(E4M3);
  if (kind == E4M3)
    return e4m3;
  return kind == F16 ? f16 : bf16;
}

} // namespace lanewise::simulator
