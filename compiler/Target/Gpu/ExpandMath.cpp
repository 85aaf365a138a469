#include "compiler/Target/Gpu/ExpandMath.h"

#include "compiler/Target/Doubles.h"
#include "compiler/Target/ExpandPow.h"
#include "compiler/Target/ExpandRemainder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;

namespace lanewise {
namespace {

/// `better`, unless zeros or infinities made it NaN.
Val refined(const Val &rough, const Val &better) { return select(better == better, better, rough); }

/// The unit is accurate only near zero, so whole turns come off first, in double precision.
Val periodic(MathUnit::Function function, const Val &x) {
  Emitter &e = x.emitter();
  const Val turns = x.to(e.getF64Type()) * (0.5 * std::numbers::inv_pi);
  return function((turns - e.fold<math::RoundEvenOp>(turns)).f32());
}

/// Near zero the form with exp cancels, so the series serves there.
Val hyperbolicTangent(const MathUnit &unit, math::TanhOp op, const Val &x) {
  if (unit.tanh && bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::afn))
    return unit.tanh(x);
  const Val grown = unit.exp2(x * (2 * std::numbers::log2e));
  const Val square = x * x;
  Val series = fma(square, 62.0 / 2835, -17.0 / 315);
  for (const double term : {2.0 / 15, -1.0 / 3, 1.0})
    series = fma(series, square, term);
  return select(square < 0.0625, x * series, fma(unit.rcp(grown + 1.0), -2.0, 1.0));
}

/// One correction makes it exact wherever the root is representable, which masks can tell.
Val squareRoot(const MathUnit &unit, const Val &x) {
  const Val root = unit.sqrt(x);
  return refined(root, fma(fma(-root, root, x), unit.rcp(root) * 0.5, root));
}

/// Likewise exact wherever the quotient is representable, unless the op allows a reciprocal.
Val divide(const MathUnit &unit, arith::DivFOp op, const Val &x, const Val &y) {
  Emitter &e = x.emitter();
  const bool loose = bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::arcp);
  if (APFloat known(0.0F); matchPattern(op.getRhs(), m_ConstantFloat(&known))) {
    const float inverse = 1 / known.convertToFloat();
    if (std::isnormal(inverse) && (loose || known.getExactInverse(nullptr)))
      return e.fold<arith::MulFOp>(x, e.f32(inverse), op.getFastmath());
  }
  if (bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::afn))
    return x * unit.rcp(y);
  // The unit flushes subnormal inputs and results, so extreme divisors are brought nearer to 1.
  const Val size = abs(y);
  const Val factor = select(size > 0x1p126, 0.25, select(size < 0x1p-126, 0x1p24, 1.0));
  const Val top = e.fold<arith::MulFOp>(x, factor, op.getFastmath());
  const Val bottom = y * factor;
  const Val inverse = unit.rcp(bottom);
  const Val rough = top * inverse;
  return loose ? rough : refined(rough, fma(fma(-rough, bottom, top), inverse, rough));
}

/// Unsigned 64-bit division. The reciprocal is just under the true one and good to 47 bits, so two
/// rounds leave a remainder under twice the divisor.
Val divideWide(const MathUnit &unit, const Val &x, const Val &y) {
  Emitter &e = x.emitter();
  const Val divisor = e.fold<arith::UIToFPOp>(e.getF64Type(), y);
  Val inverse = unit.rcp(divisor.f32()).to(e.getF64Type());
  for (int step = 0; step < 2; ++step)
    inverse = fma(fma(-divisor, inverse, 1.0), inverse, inverse);
  inverse = inverse * (1 - 0x1p-48);

  Val quotient = e.i64(0);
  for (int round = 0; round < 2; ++round) {
    const Val left = e.fold<arith::UIToFPOp>(e.getF64Type(), x - quotient * y);
    quotient = quotient + e.fold<arith::FPToUIOp>(e.getI64Type(), left * inverse);
  }
  return quotient + e.fold<arith::CmpIOp>(arith::CmpIPredicate::uge, x - quotient * y, y).i64();
}

Val expandWideDivision(const MathUnit &unit, Emitter &e, Operation *op) {
  if (!op->getResult(0).getType().isInteger(64) || matchPattern(op->getOperand(1), m_Constant()))
    return {};
  const Val x = e.wrap(op->getOperand(0));
  const Val y = e.wrap(op->getOperand(1));
  auto negateIf = [](const Val &flag, const Val &value) { return select(flag, -value, value); };
  const Val quotient =
      isa<arith::DivUIOp, arith::RemUIOp>(op)
          ? divideWide(unit, x, y)
          : negateIf((x ^ y) < 0, divideWide(unit, negateIf(x < 0, x), negateIf(y < 0, y)));
  return isa<arith::DivUIOp, arith::DivSIOp>(op) ? quotient : x - quotient * y;
}

Val expand(const MathUnit &unit, Emitter &e, Operation *op) {
  if (op->getResult(0).getType().isF64()) // LLVM divides these, and takes their roots, exactly.
    return {};
  const Val x = op->getNumOperands() > 0 ? e.wrap(op->getOperand(0)) : Val();
  return TypeSwitch<Operation *, Val>(op)
      .Case([&](math::Exp2Op) { return unit.exp2(x); })
      .Case([&](math::ExpOp) { return unit.exp2(x * std::numbers::log2e); })
      .Case([&](math::Log2Op) { return unit.log2(x); })
      .Case([&](math::LogOp) { return unit.log2(x) * std::numbers::ln2; })
      .Case([&](math::TanhOp tanh) { return hyperbolicTangent(unit, tanh, x); })
      .Case([&](math::RsqrtOp) { return unit.rsqrt(x); })
      .Case([&](math::SqrtOp) { return squareRoot(unit, x); })
      .Case([&](math::SinOp) { return periodic(unit.sin, x); })
      .Case([&](math::CosOp) { return periodic(unit.cos, x); })
      .Case([&](arith::DivFOp division) {
        return divide(unit, division, x, e.wrap(division.getRhs()));
      })
      .Case<arith::DivUIOp, arith::DivSIOp, arith::RemUIOp, arith::RemSIOp>(
          [&](auto) { return expandWideDivision(unit, e, op); })
      .Default([](Operation *) { return Val(); });
}

} // namespace

void expandMath(Operation *root, const MathUnit &unit,
                function_ref<Val(Emitter &, Operation *)> other) {
  expandPow(root);
  expandDoubles(root);
  expandRemainder(root);
  Emitter e(root->getContext());
  root->walk([&](Operation *op) {
    if (!isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()))
      return;
    e.setInsertionPoint(op);
    Val expanded = expand(unit, e, op);
    if (!expanded.exists())
      expanded = other(e, op);
    if (expanded.exists()) {
      op->getResult(0).replaceAllUsesWith(expanded);
      op->erase();
    }
  });
}

} // namespace lanewise
