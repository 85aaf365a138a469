#include "compiler/Target/Doubles.h"

#include "compiler/Target/Term.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace lanewise {
namespace {

constexpr int exponentBias = 1023;

/// Each constant's nearest double, and then what that leaves of it.
constexpr std::array ln2 = {std::numbers::ln2, 0x1.abc9e3b39803fp-56};
constexpr std::array log2e = {std::numbers::log2e, 0x1.777d0ffda0d24p-56};
constexpr std::array halfPi = {std::numbers::pi / 2, 0x1.1a62633145c07p-54};

/// ln 2 in two parts. The first has 32 bits, so its product with an exponent is exact.
constexpr double ln2Short = 0x1.62e42feep-1, ln2Rest = ln2[0] - ln2Short + ln2[1];

/// A number as the sum of a double and a much smaller one.
struct Pair {
  Term high, low;
};

Pair exactSum(Term x, Term y) {
  const Term sum = x + y, ofY = sum - x;
  return {sum, (x - (sum - ofY)) + (y - ofY)};
}

/// Good to 104 bits.
Pair wideProduct(Term x, Term y) {
  const auto halves = [](Term whole) {
    const Term top = (whole.bits() & -0x1p27).asFloat();
    return Pair{top, whole - top};
  };
  const Pair a = halves(x), b = halves(y);
  const Term product = x * y;
  return {product, (a.high * b.high - product) + a.high * b.low + a.low * b.high + a.low * b.low};
}

Pair times(const Pair &x, const std::array<double, 2> &constant) {
  const Pair product = wideProduct(x.high, x.high.like(constant[0]));
  return {product.high, product.low + (x.high * constant[1] + x.low * constant[0])};
}

/// The sum of `coefficient(k) · x^k` for k below `count`.
Term series(Term x, int count, function_ref<double(int)> coefficient) {
  Term sum = x.like(coefficient(count - 1));
  for (int k = count - 2; k >= 0; --k)
    sum = sum * x + coefficient(k);
  return sum;
}

double inverseFactorial(int n) {
  double factorial = 1;
  for (int factor = 2; factor <= n; ++factor)
    factorial *= factor;
  return 1 / factorial;
}

Term powerOfTwo(Term exponent) { return ((exponent + exponentBias) << fractionBits).asFloat(); }

/// e^x as 2^octaves · (1 + excess).
struct Exponential {
  Term octaves;
  Pair excess;
};

Exponential splitExponential(const Pair &x) {
  constexpr double reach = 750; // Beyond it the result is 0 or infinite.
  const Term high = x.high.clamp(-reach, reach);
  const Term low = high.like(0).unless(x.high.abs() < reach, x.low);
  const Nearest octaves(high * log2e[0]);
  const Term whole = octaves.real();
  const Pair r = exactSum(high - whole * ln2Short, low - whole * ln2Rest);
  const Term tail = series(r.high, 13, [](int k) { return inverseFactorial(k + 2); });
  return {octaves.integer(), {r.high, r.high * r.high * tail + (r.low + r.low * r.high)}};
}

Term exponential(const Pair &x) {
  const auto [octaves, excess] = splitExponential(x);
  const Pair sum = exactSum(excess.high.like(1), excess.high);
  const Term half = octaves >> 1; // The whole power may be no normal double.
  return (sum.high + (sum.low + excess.low)) * powerOfTwo(half) * powerOfTwo(octaves - half);
}

/// Of a number near 2. A GPU divides doubles in a slow subroutine.
Term reciprocal(Term x) {
  const Term narrow = x.toFloat<arith::TruncFOp>(32);
  Term inverse = (narrow.like(1) / narrow).toFloat<arith::ExtFOp>();
  for (int step = 0; step < 2; ++step)
    inverse = inverse - inverse * (x * inverse - 1);
  return inverse;
}

/// Of a positive finite `x`.
Pair logarithm(Term x) {
  constexpr int lift = 54;
  const Term subnormal = x < 0x1p-1022;
  const Term bits = x.unless(subnormal, x * std::ldexp(1.0, lift)).bits();
  // m lies in [√½, √2).
  const Term octaves = (bits - x.like(std::numbers::sqrt2 / 2).bits()) >> fractionBits;
  const Term m = (bits - (octaves << fractionBits)).asFloat();
  const Term lifted = octaves.toFloat<arith::SIToFPOp>();
  const Term e = lifted.unless(subnormal, lifted - lift);

  // ln m = 2 atanh s, with s = (m - 1) / (m + 1).
  const Term top = m - 1;
  const Pair bottom = exactSum(m, m.like(1));
  const Term inverse = reciprocal(bottom.high), s = top * inverse, square = s * s;
  const Pair back = wideProduct(s, bottom.high);
  const Term sLow = (top - back.high - back.low - s * bottom.low) * inverse;
  const Term tail = s * square * series(square, 12, [](int k) { return 1.0 / (2 * k + 3); });
  const Pair sum = exactSum(e * ln2Short, s * 2);
  return exactSum(sum.high, sum.low + e * ln2Rest + (sLow + sLow * square + tail) * 2);
}

/// `value` where `x` is positive and finite, and elsewhere what any logarithm gives.
Term atEdgesOfLog(Term x, Term value) {
  return value.like(NAN)
      .unless(x > 0, value)
      .unless(x.equals(0), -INFINITY)
      .unless(x.equals(INFINITY), x);
}

Term binaryLogarithm(Term x) {
  const Pair scaled = times(logarithm(x), log2e);
  return atEdgesOfLog(x, scaled.high + scaled.low);
}

Term hyperbolicTangent(Term x) {
  const auto [octaves, excess] = splitExponential({x.abs().clamp(0, 20) * 2, x.like(0)});
  const Term scale = powerOfTwo(octaves);
  const Term growth = (scale - 1) + scale * (excess.high + excess.low);
  return (growth / (growth + 2)).withSignOf(x);
}

/// sin(x + quarters · π/2), for |x| up to 2^50.
Term sine(Term x, int quarters) {
  const Nearest turns(x * (1 / halfPi[0]));
  const Pair whole = times({turns.real(), x.like(0)}, halfPi);
  const Term r = (x - whole.high - whole.low).clamp(-1.5, 1.5), square = r * r;
  const auto taylor = [&](int first) {
    return series(-square, 11, [&](int k) { return inverseFactorial(2 * k + first); });
  };
  const Term quadrant = turns.integer() + quarters;
  const Term size = taylor(0).unless((quadrant & 1).equals(0), r * taylor(1));
  return (-size).unless((quadrant & 2).equals(0), size);
}

/// Null for an op that stays.
Value expand(Operation *op) {
  Arithmetic b(op);
  const Term x(b, op->getOperand(0));
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](math::ExpOp) { return exponential({x, x.like(0)}); })
      .Case([&](math::Exp2Op) { return exponential(times({x, x.like(0)}, ln2)); })
      .Case([&](math::LogOp) { return atEdgesOfLog(x, logarithm(x).high); })
      .Case([&](math::Log2Op) { return binaryLogarithm(x); })
      .Case([&](math::TanhOp) { return hyperbolicTangent(x); })
      .Case([&](math::SinOp) { return sine(x, 0); })
      .Case([&](math::CosOp) { return sine(x, 1); })
      .Case([&](math::RsqrtOp) { return x.like(1) / x.apply<math::SqrtOp>(); })
      .Default(Value());
}

} // namespace

Value powerOfDouble(Arithmetic &b, Value size, Value y) {
  const Term base(b, size), exponent(b, y);
  const Pair log = logarithm(base);
  const Pair product = wideProduct(atEdgesOfLog(base, log.high), exponent);
  return exponential({product.high, product.low + log.low * exponent});
}

void expandDoubles(Operation *root) {
  root->walk([](Operation *op) {
    if (!isa_and_present<math::MathDialect>(op->getDialect()) ||
        !getElementTypeOrSelf(op->getResult(0)).isF64())
      return;
    if (const Value expanded = expand(op)) {
      op->getResult(0).replaceAllUsesWith(expanded);
      op->erase();
    }
  });
}

} // namespace lanewise
