#include "compiler/Target/Cpu/Functions.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace lanewise::cpu {

using enum arith::CmpFPredicate;
using std::numbers::ln2;
using std::numbers::log2e;

namespace {

constexpr int mantissaBits = 23;
constexpr int exponentBias = 127;

} // namespace

Value Functions::polynomial(Value x, ArrayRef<double> coefficients) {
  Value sum = number(x.getType(), coefficients.back());
  for (const double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = mulAdd(sum, x, number(x.getType(), coefficient));
  return sum;
}

Value Functions::clamp(Value x, double low, double high) {
  x = pick(is(x, OLT, low), low, x);
  return pick(is(x, OGT, high), high, x);
}

Value Functions::power(Value whole, Value fraction) {
  // Adding 2^23 leaves an integer in the low bits. An exponent field of 0 gives 0, and 255 gives ∞.
  const Value scale = floatOf(shl(bitsOf(addf(whole, 0x1p23 + exponentBias)), mantissaBits));
  // A minimax fit that is exact at 0, with a relative error of 8.3e-8.
  return mulf(scale, polynomial(fraction, {1, 0.693151295, 0.240164444, 0.0557999462, 0.00901698135,
                                           0.00186715298}));
}

Value Functions::exp2(Value x) {
  x = clamp(x, -exponentBias, exponentBias + 1);
  const Value whole = floor(x);
  return power(whole, subf(x, whole));
}

Value Functions::exp(Value x) {
  // Its product with a whole number of 8 bits is exact.
  constexpr double ln2High = 0x1.62e4p-1;
  x = clamp(x, -88, 89);
  const Value whole = floor(mulf(x, log2e));
  Value rest = mulAdd(whole, number(x.getType(), -ln2High), x);
  rest = mulAdd(whole, number(x.getType(), ln2High - ln2), rest);
  return power(whole, mulf(rest, log2e));
}

Value Functions::logarithm(Value x, double perOctave, double perNeper) {
  constexpr int32_t rootHalfBits = 0x3f3504f3;
  const Value denormal = is(x, OLT, 0x1p-126);
  const Value bits = bitsOf(pick(denormal, mulf(x, 0x1p23), x));
  // m lies in [√½, √2).
  const Value octaves = apply<arith::ShRSIOp>(subi(bits, rootHalfBits), mantissaBits);
  const Value m = floatOf(subi(bits, shl(octaves, mantissaBits)));
  Value e = cast<arith::SIToFPOp>(octaves, getF32Type());
  e = pick(denormal, subf(e, mantissaBits), e);

  // ln m = 2 atanh s.
  const Value s = divf(subf(m, 1), addf(m, 1));
  const double c = 2 * perNeper;
  const Value series = polynomial(mulf(s, s), {c, c / 3, c / 5, c / 7, c / 9});
  Value result = mulAdd(s, series, mulf(e, perOctave));
  result = pick(is(x, OEQ, INFINITY), INFINITY, result);
  result = pick(is(x, OEQ, 0), -INFINITY, result);
  return pick(is(x, ULT, 0), NAN, result);
}

Value Functions::log2(Value x) { return logarithm(x, 1, log2e); }

Value Functions::log(Value x) { return logarithm(x, ln2, 1); }

Value Functions::tanh(Value x) {
  const Value size = make<math::AbsFOp>(x);
  const Value square = mulf(x, x);
  // A minimax fit below 0.625, where the other form cancels.
  const Value series =
      polynomial(square, {-0.333332807, 0.133314416, -0.0537396967, 0.0206390209, -0.0057049091});
  const Value nearZero = mulAdd(mulf(size, square), series, size);
  const Value growth = exp2(clamp(mulf(size, 2 * log2e), 0, 64));
  const Value elsewhere = subf(1, divf(2, addf(growth, 1)));
  return make<math::CopySignOp>(pick(is(size, OLT, 0.625), nearZero, elsewhere), x);
}

Value Functions::sine(Value x, int quarters) {
  constexpr double halfPiHigh = 0x1.921fb54p0;
  constexpr double halfPiLow = 0x1.10b4611a62633p-30;
  constexpr double rounder = 0x1.8p52;
  const Value wide = cast<arith::ExtFOp>(x, getF64Type());
  const Value shifted = addf(mulf(wide, 2 / std::numbers::pi), rounder);
  const Value turns = subf(shifted, rounder);
  const Value rest = subf(subf(wide, mulf(turns, halfPiHigh)), mulf(turns, halfPiLow));
  const Value r = clamp(cast<arith::TruncFOp>(rest, getF32Type()), -0.8, 0.8);
  const Value quadrant = addi(narrow(cast<arith::BitcastOp>(shifted, getI64Type())), quarters);

  const Value square = mulf(r, r);
  const Value sin =
      mulf(r, polynomial(square, {1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880}));
  const Value cos =
      polynomial(square, {1, -1.0 / 2, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800});
  const Value size = pick(is(andi(quadrant, 1), Int::ne, 0), cos, sin);
  return floatOf(apply<arith::XOrIOp>(bitsOf(size), shl(andi(quadrant, 2), 30)));
}

Value Functions::floor(Value x) {
  if (isa.extended)
    return make<math::FloorOp>(x);
  const Value size = make<math::AbsFOp>(x);
  // From this size on every float is whole.
  const double whole = getElementTypeOrSelf(x).isF64() ? 0x1p52 : 0x1p23;
  const Value nearest = make<math::CopySignOp>(subf(addf(size, whole), whole), x);
  return pick(is(size, OLT, whole), pick(is(nearest, OGT, x), subf(nearest, 1), nearest), x);
}

Value Functions::ceil(Value x) { return make<arith::NegFOp>(floor(make<arith::NegFOp>(x))); }

Value Functions::fma(Value a, Value b, Value c) {
  if (isa.extended)
    return make<math::FmaOp>(a, b, c);
  // The product is exact in f64.
  auto widen = [&](Value value) { return cast<arith::ExtFOp>(value, getF64Type()); };
  return cast<arith::TruncFOp>(addf(mulf(widen(a), widen(b)), widen(c)), getF32Type());
}

Value Functions::extremum(Value a, Float better, Value b) {
  return pick(is(b, UNO, b), a, pick(is(a, better, b), a, b));
}

} // namespace lanewise::cpu
