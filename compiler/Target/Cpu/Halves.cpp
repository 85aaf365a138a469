#include "compiler/Target/Cpu/Functions.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace lanewise::cpu {
namespace {

using enum arith::CmpIPredicate;

/// How far an `f16`'s fields lie below an `f32`'s, and the difference of their exponents' biases.
constexpr int f16Shift = 13;
constexpr int32_t f16Rebias = (127 - 15) << 23;
constexpr int32_t f32Infinity = 0x7f800000;

bool isHalf(Value value) { return isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(value)); }

/// Makes an op on halves work in `f32`.
void widen(Operation *op) {
  Emitter b(op);
  for (OpOperand &operand : op->getOpOperands())
    if (isHalf(operand.get()))
      operand.set(b.cast<arith::ExtFOp>(operand.get(), b.getF32Type()));
  b.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    if (!isHalf(result))
      continue;
    const Type half = result.getType();
    result.setType(Emitter::like(half, b.getF32Type()));
    auto rounded = arith::TruncFOp::create(b, half, result);
    result.replaceAllUsesExcept(rounded, rounded);
  }
}

bool computesOnHalves(Operation *op) {
  return isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
         !isa<arith::ExtFOp, arith::TruncFOp, arith::BitcastOp, arith::SelectOp, arith::ConstantOp>(
             op) &&
         (llvm::any_of(op->getOperands(), isHalf) || llvm::any_of(op->getResults(), isHalf));
}

Value extend(Emitter &b, Value bits, Type half, const Isa &level) {
  if (half.isF16() && level.extended)
    return b.cast<LLVM::FPExtOp>(b.cast<LLVM::BitcastOp>(bits, half), b.getF32Type());
  bits = b.cast<arith::ExtUIOp>(bits, b.getI32Type());
  if (half.isBF16())
    return b.floatOf(b.shl(bits, 16));
  const Value size = b.andi(bits, 0x7fff);
  const Value normal = b.addi(b.shl(size, f16Shift), f16Rebias);
  const Value denormal = b.bitsOf(b.mulf(b.cast<arith::SIToFPOp>(size, b.getF32Type()), 0x1p-24));
  Value wide = b.pick(b.is(size, slt, 0x0400), denormal, normal);
  wide = b.pick(b.is(size, sge, 0x7c00), b.ori(normal, f32Infinity), wide);
  return b.floatOf(b.ori(wide, b.shl(b.andi(bits, 0x8000), 16)));
}

/// `bits >> shift`, to nearest even.
Value shiftRounding(Emitter &b, Value bits, int shift) {
  const Value odd = b.andi(b.shr(bits, shift), 1);
  return b.shr(b.addi(b.addi(bits, (1 << (shift - 1)) - 1), odd), shift);
}

Value roundSizeToF16(Emitter &b, Value size) {
  constexpr int32_t leastNormal = 0x38800000;
  constexpr int32_t overflow = 0x47800000;
  constexpr int32_t oneHalf = 0x3f000000;
  // Above ½ an f32 steps by 2^-24, as an f16's denormals do, so the sum does the rounding.
  const Value denormal = b.subi(b.bitsOf(b.addf(b.floatOf(size), 0.5)), oneHalf);
  const Value normal = shiftRounding(b, b.subi(size, f16Rebias), f16Shift);
  return b.pick(b.is(size, sge, overflow), 0x7c00,
                b.pick(b.is(size, slt, leastNormal), denormal, normal));
}

Value truncate(Emitter &b, Value value, Type half) {
  const Value bits = b.bitsOf(value);
  const Value size = b.andi(bits, 0x7fffffff);
  Value rounded = half.isBF16() ? shiftRounding(b, size, 16) : roundSizeToF16(b, size);
  rounded = b.pick(b.is(size, sgt, f32Infinity), 0x7fff, rounded);
  return b.cast<arith::TruncIOp>(b.ori(rounded, b.andi(b.shr(bits, 16), 0x8000)), b.getI16Type());
}

Value constantBits(Emitter &b, arith::ConstantOp op) {
  if (auto vector = dyn_cast<DenseElementsAttr>(op.getValue()))
    return b.make<arith::ConstantOp>(vector.bitcast(b.getI16Type()));
  const APInt bits = cast<FloatAttr>(op.getValue()).getValue().bitcastToAPInt();
  return b.make<arith::ConstantOp>(b.getIntegerAttr(b.getI16Type(), bits));
}

/// Retypes the halves under `root`, and gives the element type that each had.
DenseMap<Value, Type> retypeHalves(Operation *root) {
  DenseMap<Value, Type> halves;
  auto retype = [&](ValueRange values) {
    for (Value value : llvm::make_filter_range(values, isHalf)) {
      halves[value] = getElementTypeOrSelf(value);
      value.setType(Emitter::like(value.getType(), IntegerType::get(root->getContext(), 16)));
    }
  };
  root->walk([&](Block *block) {
    retype(block->getArguments());
    for (Operation &op : *block)
      retype(op.getResults());
  });
  return halves;
}

} // namespace

void expandHalves(Operation *root, const Isa &level) {
  root->walk([](Operation *op) {
    if (computesOnHalves(op))
      widen(op);
  });
  const DenseMap<Value, Type> halves = retypeHalves(root);
  SmallVector<std::pair<Operation *, Type>> conversions;
  root->walk([&](Operation *op) {
    if (!isa<arith::ExtFOp, arith::TruncFOp, arith::ConstantOp>(op))
      return;
    if (const Type half =
            halves.lookup(isa<arith::ExtFOp>(op) ? op->getOperand(0) : op->getResult(0)))
      conversions.emplace_back(op, half);
  });
  for (auto [op, half] : conversions) {
    Emitter b(op);
    Value result = op->getResult(0);
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      result.replaceAllUsesWith(constantBits(b, constant));
    else if (isa<arith::ExtFOp>(op))
      result.replaceAllUsesWith(extend(b, op->getOperand(0), half, level));
    else
      result.replaceAllUsesWith(truncate(b, op->getOperand(0), half));
    op->erase();
  }
}

} // namespace lanewise::cpu
