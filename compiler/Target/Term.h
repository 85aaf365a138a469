// Operators over `Arithmetic`, for long formulas.
#pragma once

#include "compiler/Target/Arithmetic.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace lanewise {

/// An integer or a float, or a vector of either. A number beside one takes its type.
class Term {
public:
  Term(Arithmetic &b, mlir::Value value) : b(&b), value(value) {}

  operator mlir::Value() const { return value; }
  Term like(double number) const { return {*b, b->number(value.getType(), number)}; }

  template <class Op> Term apply() const { return {*b, b->make<Op>(value)}; }
  template <class Op> Term apply(Term other) const { return {*b, b->make<Op>(value, other.value)}; }
  template <class Op> Term toFloat(unsigned width = 64) const {
    return {*b, b->cast<Op>(value, width == 64 ? mlir::Type(b->getF64Type()) : b->getF32Type())};
  }
  template <class Op> Term toInteger() const { return {*b, b->cast<Op>(value, b->getI64Type())}; }

  /// An `f64`'s bits as an `i64`, and back.
  Term bits() const { return toInteger<mlir::arith::BitcastOp>(); }
  Term asFloat() const { return toFloat<mlir::arith::BitcastOp>(); }

  Term abs() const { return apply<mlir::math::AbsFOp>(); }
  Term withSignOf(Term other) const { return apply<mlir::math::CopySignOp>(other); }

  Term operator-() const { return apply<mlir::arith::NegFOp>(); }
  Term operator+(auto y) const { return either<mlir::arith::AddIOp, mlir::arith::AddFOp>(of(y)); }
  Term operator-(auto y) const { return either<mlir::arith::SubIOp, mlir::arith::SubFOp>(of(y)); }
  Term operator*(auto y) const { return either<mlir::arith::MulIOp, mlir::arith::MulFOp>(of(y)); }
  Term operator/(auto y) const { return apply<mlir::arith::DivFOp>(of(y)); }
  Term operator&(auto y) const { return apply<mlir::arith::AndIOp>(of(y)); }
  Term operator<<(auto y) const { return apply<mlir::arith::ShLIOp>(of(y)); }
  Term operator>>(auto y) const { return apply<mlir::arith::ShRSIOp>(of(y)); }

  /// Each fails for a NaN.
  Term operator<(auto y) const { return is(Arithmetic::Int::slt, Arithmetic::Float::OLT, of(y)); }
  Term operator>(auto y) const { return is(Arithmetic::Int::sgt, Arithmetic::Float::OGT, of(y)); }
  Term equals(auto y) const { return is(Arithmetic::Int::eq, Arithmetic::Float::OEQ, of(y)); }

  /// `other` where `flag` holds, and this elsewhere.
  Term unless(Term flag, auto other) const {
    return {*b, b->pick(flag.value, of(other).value, value)};
  }
  /// Keeps a NaN.
  Term clamp(double low, double high) const {
    return unless(*this < low, low).unless(*this > high, high);
  }

private:
  static Term of(Term other) { return other; }
  Term of(double number) const { return like(number); }
  bool isFloat() const { return llvm::isa<mlir::FloatType>(mlir::getElementTypeOrSelf(value)); }

  template <class IntOp, class FloatOp> Term either(Term y) const {
    return isFloat() ? apply<FloatOp>(y) : apply<IntOp>(y);
  }
  Term is(Arithmetic::Int ofInts, Arithmetic::Float ofFloats, Term y) const {
    return {*b, isFloat() ? b->is(value, ofFloats, y.value) : b->is(value, ofInts, y.value)};
  }

  Arithmetic *b;
  mlir::Value value;
};

constexpr int fractionBits = 52; ///< Of an `f64`.

/// The whole number nearest to an `f64` of a size below 2^51.
struct Nearest {
  /// Floats around this one step by 1, so the sum rounds and leaves the integer in its low bits.
  static constexpr double anchor = 0x1.8p52;

  explicit Nearest(Term x) : shifted(x + anchor) {}

  Term real() const { return shifted - anchor; }
  Term integer() const { return shifted.bits() - shifted.like(anchor).bits(); }

  Term shifted;
};

} // namespace lanewise
