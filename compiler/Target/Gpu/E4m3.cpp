#include "compiler/Target/Gpu/E4m3.h"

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

Val e4m3ToFloat(const Val &number) {
  Emitter &e = number.emitter();
  const Val bits = number.as(e.getI8Type()).i32();
  const Val size = bits & nanBits;
  const Val placed = (size << fieldShift) | ((bits & signBit) << 24);
  return select(size == nanBits, std::numeric_limits<double>::quiet_NaN(),
                placed.as(e.getF32Type()) * std::ldexp(1.0, biasGap));
}

Val expandE4m3(Emitter &e, Operation *op, RoundToE4m3 round) {
  if (!isa<arith::ExtFOp, arith::TruncFOp>(op))
    return {};
  const Type result = op->getResult(0).getType();
  const Type to = getElementTypeOrSelf(result);
  const bool narrows = isa<Float8E4M3FNType>(to);
  if (!narrows && !isa<Float8E4M3FNType>(getElementTypeOrSelf(op->getOperand(0))))
    return {};
  Vals elements = elementsOf(e.wrap(op->getOperand(0)));
  for (Val &element : elements)
    element = narrows ? element.f32() : e4m3ToFloat(element).to(to);
  if (narrows) {
    elements = round ? round(elements) : llvm::map_to_vector<4>(elements, roundByBits);
    for (Val &bits : elements)
      bits = bits.to(e.getI8Type()).as(to);
  }
  return isa<VectorType>(result) ? e.fold<vector::FromElementsOp>(result, valuesOf(elements))
                                 : elements[0];
}

} // namespace lanewise
