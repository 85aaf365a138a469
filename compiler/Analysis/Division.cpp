#include "compiler/Analysis/Division.h"

#include "dialects/Lw/Lw.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::arith;

namespace lanewise {
namespace {

Value constantLike(ImplicitLocOpBuilder &builder, Value like, int64_t value) {
  return ConstantIntOp::create(builder, like.getType(), value);
}

Value compare(ImplicitLocOpBuilder &builder, Value lhs, CmpIPredicate predicate, int64_t rhs) {
  return CmpIOp::create(builder, predicate, lhs, constantLike(builder, lhs, rhs));
}

/// For a `divisor` that is not 0 and cannot overflow the quotient.
Division divide(ImplicitLocOpBuilder &builder, RangedValue lhs, Value divisor, bool positive) {
  if (positive && lhs.range.nonNegative())
    return {DivUIOp::create(builder, lhs.value, divisor),
            RemUIOp::create(builder, lhs.value, divisor)};
  const Value quotient = DivSIOp::create(builder, lhs.value, divisor);
  const Value remainder = RemSIOp::create(builder, lhs.value, divisor);
  // Truncation rounded up where the remainder's sign is the opposite of the divisor's.
  Value roundedUp = compare(builder, remainder, CmpIPredicate::slt, 0);
  if (!positive) {
    const Value above = compare(builder, remainder, CmpIPredicate::sgt, 0);
    const Value negative = compare(builder, divisor, CmpIPredicate::slt, 0);
    roundedUp = SelectOp::create(builder, negative, above, roundedUp);
  }
  const Value lower = SubIOp::create(builder, quotient, constantLike(builder, quotient, 1));
  const Value wrapped = AddIOp::create(builder, remainder, divisor);
  return {SelectOp::create(builder, roundedUp, lower, quotient),
          SelectOp::create(builder, roundedUp, wrapped, remainder)};
}

} // namespace

// The multiplier, 2^62 / d rounded up, is over by less than 1. Times an x under 2^31 that is less
// than 2^62 / d, so it cannot carry into the quotient. A negative x is divided as its complement.
Division buildLaunchDivision(ImplicitLocOpBuilder &builder, RangedValue lhs, Value divisor,
                             StringRef formula) {
  const Type i32 = builder.getI32Type(), i64 = builder.getI64Type();
  const Value sign =
      lhs.range.nonNegative()
          ? constantLike(builder, lhs.value, 0)
          : ShRSIOp::create(builder, lhs.value, constantLike(builder, lhs.value, 31));
  const Value size = ExtUIOp::create(builder, i64, XOrIOp::create(builder, lhs.value, sign));
  const auto timesWord = [&](StringRef choice) -> Value {
    const std::string text = ("ceildiv(4611686018427387904, " + formula + ") " + choice).str();
    const Value word = lw::LaunchValueOp::create(builder, i32, text, false);
    return MulIOp::create(builder, size, ExtUIOp::create(builder, i64, word));
  };
  const auto shifted = [&](Value value, int bits) -> Value {
    return ShRUIOp::create(builder, value, constantLike(builder, value, bits));
  };
  const Value low = shifted(timesWord("% 4294967296"), 32);
  const Value top = shifted(AddIOp::create(builder, timesWord("/ 4294967296"), low), 30);
  const Value quotient = XOrIOp::create(builder, TruncIOp::create(builder, i32, top), sign);
  return {quotient, SubIOp::create(builder, lhs.value, MulIOp::create(builder, quotient, divisor))};
}

Division buildFloorDivision(ImplicitLocOpBuilder &builder, RangedValue lhs, RangedValue rhs) {
  const auto constant = [&](int64_t value) { return constantLike(builder, lhs.value, value); };
  if (const int64_t by = rhs.range.constant().value_or(0); by > 0 && llvm::isPowerOf2_64(by))
    return {ShRSIOp::create(builder, lhs.value, constant(llvm::Log2_64(by))),
            AndIOp::create(builder, lhs.value, constant(by - 1))};

  // Dividing by 1 stands in for each divisor that the machine cannot take. It leaves a remainder of
  // 0, which is right for both, and the quotient is then multiplied by the true divisor.
  const Wide least = Range::ofWidth(lhs.value.getType().getIntOrFloatBitWidth()).lo;
  Value unsafe = ConstantIntOp::create(builder, 0, 1);
  if (rhs.range.contains(0))
    unsafe = compare(builder, rhs.value, CmpIPredicate::eq, 0);
  if (rhs.range.contains(-1) && lhs.range.contains(least))
    unsafe = OrIOp::create(builder, unsafe, compare(builder, rhs.value, CmpIPredicate::eq, -1));
  const Value one = constant(1);
  const Value divisor = SelectOp::create(builder, unsafe, one, rhs.value);
  const Division result = divide(builder, lhs, divisor, rhs.range.nonNegative());
  const Value factor = SelectOp::create(builder, unsafe, rhs.value, one);
  return {MulIOp::create(builder, result.quotient, factor), result.remainder};
}

} // namespace lanewise
