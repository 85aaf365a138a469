#include "compiler/Target/Cpu/Functions.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <bit>
#include <cmath>

using namespace mlir;

namespace lanewise::cpu {
namespace {

using enum arith::CmpIPredicate;

constexpr int f32Mantissa = 23;
constexpr int f32Bias = 127;
constexpr int32_t f32Infinity = 0x7f800000;

/// A float whose exponent is narrower than an `f32`'s. A size is a float's bits without the sign.
struct Format {
  int mantissa, bias;
  int32_t limit; ///< The size that too large a number rounds to.

  /// How far its fields lie below an `f32`'s, and the difference of their exponents' biases.
  int shift() const { return f32Mantissa - mantissa; }
  int32_t rebias() const { return (f32Bias - bias) << f32Mantissa; }
  double denormalStep() const { return std::ldexp(1.0, 1 - bias - mantissa); }
};
constexpr Format f16Format = {.mantissa = 10, .bias = 15, .limit = 0x7c00};
constexpr Format e4m3Format = {.mantissa = 3, .bias = 7, .limit = 0x7e};

const Format &formatOf(Type narrow) { return narrow.isF16() ? f16Format : e4m3Format; }

int widthOf(Type narrow) { return static_cast<int>(narrow.getIntOrFloatBitWidth()); }

Type bitsType(Type narrow) { return IntegerType::get(narrow.getContext(), widthOf(narrow)); }

bool isNarrow(Value value) {
  return isa<Float16Type, BFloat16Type, Float8E4M3FNType>(getElementTypeOrSelf(value));
}

/// Makes an op on narrow floats work in `f32`.
void widen(Operation *op) {
  Emitter b(op);
  for (OpOperand &operand : op->getOpOperands())
    if (isNarrow(operand.get()))
      operand.set(b.cast<arith::ExtFOp>(operand.get(), b.getF32Type()));
  b.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    if (!isNarrow(result))
      continue;
    const Type narrow = result.getType();
    result.setType(Emitter::like(narrow, b.getF32Type()));
    auto rounded = arith::TruncFOp::create(b, narrow, result);
    result.replaceAllUsesExcept(rounded, rounded);
  }
}

bool computesOnNarrowFloats(Operation *op) {
  return isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
         !isa<arith::ExtFOp, arith::TruncFOp, arith::BitcastOp, arith::SelectOp, arith::ConstantOp>(
             op) &&
         (llvm::any_of(op->getOperands(), isNarrow) || llvm::any_of(op->getResults(), isNarrow));
}

Value extend(Emitter &b, Value bits, Type narrow, const Isa &level) {
  if (narrow.isF16() && level.extended)
    return b.cast<LLVM::FPExtOp>(b.cast<LLVM::BitcastOp>(bits, narrow), b.getF32Type());
  bits = b.cast<arith::ExtUIOp>(bits, b.getI32Type());
  if (narrow.isBF16())
    return b.floatOf(b.shl(bits, 16));
  const Format &format = formatOf(narrow);
  const int32_t sign = 1 << (widthOf(narrow) - 1);
  const Value size = b.andi(bits, sign - 1);
  const Value normal = b.addi(b.shl(size, format.shift()), format.rebias());
  const Value denormal =
      b.bitsOf(b.mulf(b.cast<arith::SIToFPOp>(size, b.getF32Type()), format.denormalStep()));
  Value wide = b.pick(b.is(size, slt, 1 << format.mantissa), denormal, normal);
  const Value notFinite = b.is(size, narrow.isF16() ? sge : sgt, format.limit);
  wide = b.pick(notFinite, b.ori(normal, f32Infinity), wide);
  return b.floatOf(b.ori(wide, b.shl(b.andi(bits, sign), 32 - widthOf(narrow))));
}

/// `bits >> shift`, to nearest even.
Value shiftRounding(Emitter &b, Value bits, int shift) {
  const Value odd = b.andi(b.shr(bits, shift), 1);
  return b.shr(b.addi(b.addi(bits, (1 << (shift - 1)) - 1), odd), shift);
}

Value roundSize(Emitter &b, Value size, const Format &format) {
  const int32_t leastNormal = format.rebias() + (1 << f32Mantissa);
  const int32_t overflow = format.rebias() + (format.limit << format.shift());
  // Above this an f32 steps as the format's denormals do, so the sum does the rounding.
  const auto anchor = static_cast<float>(std::ldexp(format.denormalStep(), f32Mantissa));
  const Value denormal =
      b.subi(b.bitsOf(b.addf(b.floatOf(size), anchor)), std::bit_cast<int32_t>(anchor));
  const Value normal = shiftRounding(b, b.subi(size, format.rebias()), format.shift());
  return b.pick(b.is(size, sge, overflow), format.limit,
                b.pick(b.is(size, slt, leastNormal), denormal, normal));
}

Value truncate(Emitter &b, Value value, Type narrow) {
  const int32_t sign = 1 << (widthOf(narrow) - 1);
  const Value bits = b.bitsOf(value);
  const Value size = b.andi(bits, 0x7fffffff);
  Value rounded =
      narrow.isBF16() ? shiftRounding(b, size, 16) : roundSize(b, size, formatOf(narrow));
  rounded = b.pick(b.is(size, sgt, f32Infinity), sign - 1, rounded);
  rounded = b.ori(rounded, b.andi(b.shr(bits, 32 - widthOf(narrow)), sign));
  return b.cast<arith::TruncIOp>(rounded, bitsType(narrow));
}

Value constantBits(Emitter &b, arith::ConstantOp op, Type narrow) {
  if (auto vector = dyn_cast<DenseElementsAttr>(op.getValue()))
    return b.make<arith::ConstantOp>(vector.bitcast(bitsType(narrow)));
  const APInt bits = cast<FloatAttr>(op.getValue()).getValue().bitcastToAPInt();
  return b.make<arith::ConstantOp>(b.getIntegerAttr(bitsType(narrow), bits));
}

/// Retypes the narrow floats under `root`, and gives the element type that each had.
DenseMap<Value, Type> retypeNarrowFloats(Operation *root) {
  DenseMap<Value, Type> narrows;
  auto retype = [&](ValueRange values) {
    for (Value value : llvm::make_filter_range(values, isNarrow)) {
      narrows[value] = getElementTypeOrSelf(value);
      value.setType(Emitter::like(value.getType(), bitsType(narrows[value])));
    }
  };
  root->walk([&](Block *block) {
    retype(block->getArguments());
    for (Operation &op : *block)
      retype(op.getResults());
  });
  return narrows;
}

} // namespace

void expandNarrowFloats(Operation *root, const Isa &level) {
  root->walk([](Operation *op) {
    if (computesOnNarrowFloats(op))
      widen(op);
  });
  const DenseMap<Value, Type> narrows = retypeNarrowFloats(root);
  SmallVector<std::pair<Operation *, Type>> conversions;
  root->walk([&](Operation *op) {
    if (!isa<arith::ExtFOp, arith::TruncFOp, arith::ConstantOp>(op))
      return;
    if (const Type narrow =
            narrows.lookup(isa<arith::ExtFOp>(op) ? op->getOperand(0) : op->getResult(0)))
      conversions.emplace_back(op, narrow);
  });
  for (auto [op, narrow] : conversions) {
    Emitter b(op);
    Value result = op->getResult(0);
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      result.replaceAllUsesWith(constantBits(b, constant, narrow));
    else if (isa<arith::ExtFOp>(op))
      result.replaceAllUsesWith(extend(b, op->getOperand(0), narrow, level));
    else
      result.replaceAllUsesWith(truncate(b, op->getOperand(0), narrow));
    op->erase();
  }
}

} // namespace lanewise::cpu
