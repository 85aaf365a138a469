#include "compiler/Target/ExpandPow.h"

#include "compiler/Target/Doubles.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;

namespace lanewise {
namespace {

using enum arith::CmpFPredicate;

constexpr int maxUnrolledPower = 16;

Value integerPower(Arithmetic &b, Value x, int power) {
  if (power < 0)
    x = b.divf(1.0, x);
  Value product = b.number(x.getType(), 1);
  for (int rest = std::abs(power); rest != 0; rest /= 2) {
    if (rest % 2 != 0)
      product = b.mulf(product, x);
    if (rest > 1)
      x = b.mulf(x, x);
  }
  return product;
}

Value generalPower(Arithmetic &b, Value x, Value y) {
  auto isWhole = [&](Value a) { return b.is(b.make<math::FloorOp>(a), OEQ, a); };
  const Value size = b.make<math::AbsFOp>(x);
  Value power = getElementTypeOrSelf(x).isF64()
                    ? powerOfDouble(b, size, y)
                    : b.make<math::Exp2Op>(b.mulf(y, b.make<math::Log2Op>(size)));
  // The product is 0 · ∞ in these cases.
  power = b.pick(b.andi(b.is(size, OEQ, 1), b.is(y, ORD, y)), 1, power);

  const Value negative = b.andi(b.is(x, OLT, 0), b.is(x, OGT, -INFINITY));
  const Value ifWhole = b.pick(isWhole(b.mulf(y, 0.5)), power, b.make<math::CopySignOp>(power, x));
  power = b.pick(isWhole(y), ifWhole, b.pick(negative, NAN, power));
  return b.pick(b.ori(b.is(y, OEQ, 0), b.is(x, OEQ, 1)), 1, power);
}

std::optional<int> smallInteger(Value value) {
  APFloat constant(0.0);
  if (!matchPattern(value, m_ConstantFloat(&constant)) || !constant.isInteger() ||
      std::abs(constant.convertToDouble()) > maxUnrolledPower)
    return std::nullopt;
  return static_cast<int>(constant.convertToDouble());
}

} // namespace

void expandPow(Operation *root) {
  root->walk([](math::PowFOp op) {
    if (!isa<Float32Type, Float64Type>(getElementTypeOrSelf(op.getType())))
      return;
    Arithmetic b(op);
    const std::optional<int> power = smallInteger(op.getRhs());
    op.replaceAllUsesWith(power ? integerPower(b, op.getLhs(), *power)
                                : generalPower(b, op.getLhs(), op.getRhs()));
    op.erase();
  });
}

} // namespace lanewise
