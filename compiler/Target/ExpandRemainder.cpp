#include "compiler/Target/ExpandRemainder.h"

#include "compiler/Target/Term.h"

#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;

namespace lanewise {
namespace {

/// Long division of two sizes in doubles, where a digit times the divisor is exact. The quotient is
/// below 2^`quotientBits`.
Term ofFloats(Term size, Term divisor, int quotientBits) {
  constexpr int digitBits = 28;
  const Term wide = divisor.toFloat<arith::ExtFOp>(), inverse = wide.like(1) / wide;
  Term rest = size.toFloat<arith::ExtFOp>();
  for (int place = quotientBits / digitBits * digitBits; place >= 0; place -= digitBits) {
    const Term digit = Nearest(rest * (inverse * std::ldexp(1.0, -place))).real();
    rest = rest - digit * (wide * std::ldexp(1.0, place));
  }
  return rest.unless(rest < 0, rest + wide).toFloat<arith::TruncFOp>(32);
}

/// A size as `whole · 2^(field - 1075)`.
struct Parts {
  explicit Parts(Term size)
      : field((size.bits() >> fractionBits).clamp(1, 2046)),
        whole(size.bits() - ((field - 1) << fractionBits)) {}

  Term field, whole;
};

/// Doubles lie up to 2^2045 apart, so this raises 2 to that power modulo the divisor, by squaring.
Term ofDoubles(Term size, Term divisor) {
  constexpr int squarings = 6;
  const auto real = [](Term integer) { return integer.toFloat<arith::SIToFPOp>(); };
  const Parts x(size), y(divisor);
  const Term modulus = y.whole.unless(y.whole < 1, 1), inverse = size.like(1) / real(modulus);
  // The first quotient is off by a few, so the difference is small although its terms wrap.
  const auto product = [&](Term a, Term b) {
    Term rest = a * b - (real(a) * real(b) * inverse).toInteger<arith::FPToSIOp>() * modulus;
    rest = rest - Nearest(real(rest) * inverse).integer() * modulus;
    return rest.unless(rest < 0, rest + modulus);
  };
  const Term gap = (x.field - y.field).clamp(0, 2045), one = gap.like(1);
  Term power = product(one << (gap >> squarings), one);
  for (int bit = squarings - 1; bit >= 0; --bit)
    power = product(power, power << ((gap >> bit) & 1));
  return real(product(x.whole, power)) * 0x1p-52 * (y.field << fractionBits).asFloat();
}

/// The remainder of two sizes. `known` is the divisor if that is a constant, and otherwise 0.
Term ofSizes(Term size, Term divisor, double known) {
  constexpr int top = 128, bottom = -149; // The exponents that bound a float32.
  const bool usable = std::isnormal(known);
  if (usable && known >= 1 && known == std::ldexp(1.0, std::ilogb(known)))
    return size - (size * (1 / known)).apply<math::FloorOp>() * divisor;
  if (getElementTypeOrSelf(Value(size)).isF64())
    return ofDoubles(size, divisor);
  return ofFloats(size, divisor, top - (usable ? std::ilogb(known) : bottom));
}

} // namespace

void expandRemainder(Operation *root) {
  root->walk([](arith::RemFOp op) {
    const Type element = getElementTypeOrSelf(op.getType());
    if (!element.isF32() && !element.isF64())
      return;
    Arithmetic b(op);
    const Term x(b, op.getLhs()), size = x.abs(), divisor = Term(b, op.getRhs()).abs();
    APFloat known(0.0);
    matchPattern(op.getRhs(), m_ConstantFloat(&known));
    const Term rest = ofSizes(size, divisor, std::abs(known.convertToDouble()));
    const Term defined = (size < INFINITY) & (divisor > 0);
    op.replaceAllUsesWith(
        Value(x.like(NAN).unless(defined, rest.withSignOf(x)).unless(size < divisor, x)));
    op.erase();
  });
}

} // namespace lanewise
