#include "compiler/Target/Nvidia/E4m3.h"

#include "compiler/Target/Nvidia/Chip.h"
#include "dialects/Ptx/Ptx.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <bit>

using namespace mlir;

namespace lanewise {
namespace {

/// How far an e4m3's fields lie below an f32's, and the difference of their exponents' biases.
constexpr int fieldShift = 20;
constexpr int biasGap = 127 - 7;
constexpr int nanBits = 0x7f;
constexpr int signBit = 0x80;

Val inBothHalves(Emitter &e, uint32_t bits) { return e.i32(static_cast<int32_t>(bits * 0x10001)); }

/// `pair` is the low 16 bits.
Val widenByUnit(const Val &pair, Type half) {
  Emitter &e = pair.emitter();
  const Val halves = e.fold<ptx::UnpackE4m3Op>(pair.to(e.getI16Type()));
  if (half.isF16())
    return halves;
  // Three bits of fraction fit the upper half of an f32.
  auto wide = [&](const Val &bits) {
    return bits.to(e.getI16Type()).as(e.getF16Type()).f32().as(e.getI32Type());
  };
  return e.fold<ptx::PermuteOp>(wide(halves), wide(halves >> 16), 0x7632);
}

/// Moves the fields into place and multiplies by the difference of the biases, which is right for
/// subnormals too. A NaN comes out as 480, so it alone overflows when multiplied by `probe`, and
/// adding 0 times that product brings it back.
Val widenByBits(const Val &word, int pair, Type half) {
  struct Format {
    int shift;
    uint32_t fields, rebias, probe;
  };
  constexpr Format f16 = {7, 0xbf80, /*2^8*/ 0x5c00, /*1.125 * 2^7*/ 0x5880};
  constexpr Format bf16 = {4, 0x87f0, /*2^120*/ 0x7b80, /*1.125 * 2^119*/ 0x7b10};
  const Format &format = half.isF16() ? f16 : bf16;
  Emitter &e = word.emitter();
  auto times = [&](const Val &x, uint32_t factor) {
    return e.fold<ptx::FmaPairsOp>(half, x, inBothHalves(e, factor), inBothHalves(e, 0x8000));
  };
  const Val signExtended = e.fold<ptx::PermuteOp>(word, word, pair == 0 ? 0x9180 : 0xb3a2);
  const Val value =
      times((signExtended << format.shift) & inBothHalves(e, format.fields), format.rebias);
  return e.fold<ptx::FmaPairsOp>(half, times(value, format.probe), e.i32(0), value);
}

Val toFloat(const Val &number) {
  Emitter &e = number.emitter();
  const Val bits = number.as(e.getI8Type()).i32();
  const Val size = bits & nanBits;
  const Val placed = (size << fieldShift) | ((bits & signBit) << 24);
  return select(size == nanBits, std::numeric_limits<double>::quiet_NaN(),
                placed.as(e.getF32Type()) * std::ldexp(1.0, biasGap));
}

/// The bits, in an i32.
Val roundByBits(const Val &x) {
  const Type i32 = x.emitter().getI32Type();
  const Val size = min(abs(x), 448.0);
  const Val bits = size.as(i32);
  const Val nearlyHalf = ((bits >> fieldShift) & 1) + ((1 << (fieldShift - 1)) - 1);
  const Val normal = (bits - (biasGap << 23) + nearlyHalf) >> fieldShift;
  // Above 2^14 an f32 steps by 2^-9, as the subnormals do, so the sum does the rounding.
  const Val subnormal = (size + 0x1p14).as(i32) - std::bit_cast<int32_t>(0x1p14F);
  const Val rounded = select(size < 0x1p-6, subnormal, normal) | ((x.as(i32) >> 24) & signBit);
  return select(x == x, rounded, nanBits);
}

Vals fromFloats(const Target &target, Emitter &e, const Vals &floats, Type e4m3) {
  Vals numbers;
  auto add = [&](const Val &bits) { numbers.push_back(bits.to(e.getI8Type()).as(e4m3)); };
  while (numbers.size() < floats.size()) {
    const ArrayRef<Val> next = ArrayRef(floats).drop_front(numbers.size()).take_front(2);
    if (!isHopper(target)) {
      add(roundByBits(next.front()));
      continue;
    }
    const Val pair = e.fold<ptx::PackE4m3Op>(next.front(), next.back());
    add(pair);
    if (next.size() == 2)
      add(pair >> 8);
  }
  return numbers;
}

Vals elementsOf(const Val &value) {
  const auto type = dyn_cast<VectorType>(value.type());
  if (!type)
    return {value};
  Vals elements;
  for (int64_t i = 0; i < type.getNumElements(); ++i)
    elements.push_back(value.emitter().fold<vector::ExtractOp>(value, i));
  return elements;
}

} // namespace

std::array<Val, 2> widenE4m3(const Target &target, const Val &word, Type half) {
  if (isHopper(target))
    return {widenByUnit(word, half), widenByUnit(word >> 16, half)};
  return {widenByBits(word, 0, half), widenByBits(word, 1, half)};
}

Val expandE4m3(const Target &target, Emitter &e, Operation *op) {
  if (!isa<arith::ExtFOp, arith::TruncFOp>(op))
    return {};
  const Type result = op->getResult(0).getType();
  const Type to = getElementTypeOrSelf(result);
  const bool narrows = isa<Float8E4M3FNType>(to);
  if (!narrows && !isa<Float8E4M3FNType>(getElementTypeOrSelf(op->getOperand(0))))
    return {};
  Vals elements = elementsOf(e.wrap(op->getOperand(0)));
  for (Val &element : elements)
    element = narrows ? element.f32() : toFloat(element).to(to);
  if (narrows)
    elements = fromFloats(target, e, elements, to);
  return isa<VectorType>(result) ? e.fold<vector::FromElementsOp>(result, valuesOf(elements))
                                 : elements[0];
}

} // namespace lanewise
