// The interval rule for each op that has an operand which is not a point. No rule means unknown.
#include "compiler/Analysis/Intervals.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {

IntervalBuilder::Rule IntervalBuilder::integerRule(Operation *op) {
  using enum Slope;
  const Value result = op->getResult(0);
  if (ranges[result].constant())
    return {};
  // Rules for numbers do not hold for an i1, whose set bit is -1 to a signed op.
  const bool number = !result.getType().isInteger(1);
  const bool exact = number && !ranges.mayWrap(result);
  if (const Value x = absoluteOperand(op)) {
    const Interval ends = absolute((*this)[x]);
    if (exact)
      return ends;
    // Only the least integer wraps.
    const Wide lowest = Range::ofWidth(x.getType().getIntOrFloatBitWidth()).lo;
    const Value isLeast = atMost((*this)[x].lo, constant(x.getType(), lowest));
    return choose(isLeast, unknown(result), ends);
  }
  const auto when = [&](bool valid, ArrayRef<Slope> slopes) {
    return valid ? monotone(op, slopes) : Rule();
  };
  const auto fromBool = [&] { return op->getOperand(0).getType().isInteger(1); };
  return TypeSwitch<Operation *, Rule>(op)
      .Case([&](arith::AddIOp) { return number ? sum(op, Up) : Rule(); })
      .Case([&](arith::SubIOp) { return number ? sum(op, Down) : Rule(); })
      .Case([&](arith::MulIOp) { return number ? product(op) : Rule(); })
      .Case([&](lw::FloorDivOp divide) { return quotient(divide); })
      .Case([&](lw::ModOp mod) {
        const Interval divisor = (*this)[mod.getRhs()];
        return divisor.isPoint() ? remainder((*this)[mod.getLhs()], divisor.lo) : Rule();
      })
      .Case<arith::MinSIOp, arith::MaxSIOp>([&](auto) { return when(number, {Up, Up}); })
      .Case<arith::ShLIOp, arith::ShRSIOp>([&](auto) { return when(exact, {Up, Either}); })
      .Case<arith::AndIOp, arith::OrIOp, arith::XOrIOp>([&](auto) { return bitwise(op); })
      .Case<arith::ExtUIOp, arith::TruncIOp>([&](auto) { return when(exact, Up); })
      .Case([&](arith::ExtSIOp) { return monotone(op, fromBool() ? Down : Up); })
      .Case<arith::CmpIOp, arith::CmpFOp>([&](auto compare) { return comparison(compare); })
      .Case([&](arith::SelectOp select) { return choice(select); })
      .Case([&](lw::AuxLoadOp read) { return load(read); })
      .Case([&](lw::AssumeNarrowOp narrow) { return assumed(narrow); })
      .Default(std::nullopt);
}

IntervalBuilder::Rule IntervalBuilder::sum(Operation *op, Slope second) {
  const Value result = op->getResult(0);
  if (!ranges.mayWrap(result))
    return monotone(op, {Slope::Up, second});
  // While the exact ends are less than a period apart, they stay in order unless the wrap falls
  // between them. So `q - w` is bounded whatever the scalar `w` is.
  const auto span = [&](Value value) {
    return (*this)[value].isPoint() ? 0 : ranges[value].hi - ranges[value].lo;
  };
  const Type type = result.getType();
  const Wide period = Wide{1} << type.getIntOrFloatBitWidth();
  const Interval ends = monotone(op, {Slope::Up, second});
  Value ordered = atMost(ends.lo, ends.hi);
  if (span(op->getOperand(0)) + span(op->getOperand(1)) >= period)
    for (const Value term : op->getOperands()) { // Such as `q % w`, which is short in a launch.
      const Value length = make<arith::SubIOp>((*this)[term].hi, (*this)[term].lo);
      ordered = least(ordered, atMost(constant(type, 0), length));
    }
  return choose(ordered, ends, unknown(result));
}

IntervalBuilder::Rule IntervalBuilder::product(Operation *op) {
  const Value result = op->getResult(0);
  const Interval ends = monotone(op, {signOf(op->getOperand(1)), signOf(op->getOperand(0))});
  if (!ranges.mayWrap(result))
    return ends;
  // The product is exact in a launch where both factors fit half the width.
  const Type type = result.getType();
  const Range half = Range::ofWidth(type.getIntOrFloatBitWidth() / 2);
  Value small = constant(builder.getI1Type(), 1);
  for (Value factor : op->getOperands()) {
    if (ranges[factor].within(half))
      continue;
    small = least(small, atMost(constant(type, half.lo), (*this)[factor].lo));
    small = least(small, atMost((*this)[factor].hi, constant(type, half.hi)));
  }
  return choose(small, ends, unknown(result));
}

IntervalBuilder::Rule IntervalBuilder::quotient(lw::FloorDivOp op) {
  const Interval value = (*this)[op.getLhs()];
  if (!(*this)[op.getRhs()].isPoint() && ranges[op.getRhs()].contains(0))
    return {};
  const Interval ends = monotone(op, {signOf(op.getRhs()), Slope::Either});
  if (!ranges.mayWrap(op))
    return ends;
  // Only the least integer, over -1, wraps.
  const Value isLeast = atMost(value.lo, constant(op.getType(), Range::ofWidth(64).lo));
  return choose(isLeast, unknown(op), ends);
}

Interval IntervalBuilder::remainder(Interval value, Value divisor) {
  const Value one = constant(divisor.getType(), 1);
  const Value first = make<lw::FloorDivOp>(value.lo, divisor);
  const Value last = make<lw::FloorDivOp>(value.hi, divisor);
  const Value onePeriod = make<arith::CmpIOp>(arith::CmpIPredicate::eq, first, last);
  const Interval tight{make<lw::ModOp>(value.lo, divisor), make<lw::ModOp>(value.hi, divisor)};
  const Value above = make<arith::AddIOp>(least(divisor, constant(one.getType(), -1)), one);
  const Value below = make<arith::SubIOp>(greatest(divisor, one), one);
  return choose(onePeriod, tight, {above, below});
}

Interval IntervalBuilder::absolute(Interval a) {
  const Value zero = constant(a.lo.getType(), 0);
  const Interval minus{make<arith::SubIOp>(zero, a.hi), make<arith::SubIOp>(zero, a.lo)};
  return {greatest(greatest(a.lo, minus.lo), zero), greatest(a.hi, minus.hi)};
}

IntervalBuilder::Rule IntervalBuilder::bitwise(Operation *op) {
  Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  if (ranges[lhs].constant())
    std::swap(lhs, rhs);
  const Type type = lhs.getType();
  const std::optional<int64_t> bits = ranges[rhs].constant();
  if (isa<arith::XOrIOp>(op) && bits == (type.isInteger(1) ? 1 : -1))
    return negation((*this)[lhs]);
  if (type.isInteger(1))
    return isa<arith::XOrIOp>(op) ? negation(equality((*this)[lhs], (*this)[rhs]))
                                  : monotone(op, {Slope::Up, Slope::Up});
  const bool lowBits = bits && *bits > 0 && *bits < INT64_MAX && llvm::isMask_64(*bits);
  if (isa<arith::AndIOp>(op) && lowBits && type.isInteger(64))
    return remainder((*this)[lhs], constant(type, *bits + 1));
  return {};
}

IntervalBuilder::Rule IntervalBuilder::comparison(arith::CmpIOp op) {
  using enum arith::CmpIPredicate;
  const auto predicate = op.getPredicate();
  if (predicate == eq || predicate == ne) {
    const Interval equal = equality((*this)[op.getLhs()], (*this)[op.getRhs()]);
    return predicate == eq ? equal : negation(equal);
  }
  const bool inOrder = llvm::is_contained({slt, sle, sgt, sge}, predicate)
                           ? !op.getLhs().getType().isInteger(1)
                           : ranges[op.getLhs()].nonNegative() && ranges[op.getRhs()].nonNegative();
  if (!inOrder)
    return {};
  if (llvm::is_contained({slt, sle, ult, ule}, predicate))
    return monotone(op, {Slope::Down, Slope::Up});
  return monotone(op, {Slope::Up, Slope::Down});
}

IntervalBuilder::Rule IntervalBuilder::comparison(arith::CmpFOp op) {
  using enum arith::CmpFPredicate;
  const auto predicate = op.getPredicate();
  if (predicate == OEQ || predicate == UNE) {
    const Interval equal = equality((*this)[op.getLhs()], (*this)[op.getRhs()]);
    return predicate == OEQ ? equal : negation(equal);
  }
  if (llvm::is_contained({OLT, OLE, ULT, ULE}, predicate))
    return monotone(op, {Slope::Down, Slope::Up});
  if (llvm::is_contained({OGT, OGE, UGT, UGE}, predicate))
    return monotone(op, {Slope::Up, Slope::Down});
  return {};
}

Interval IntervalBuilder::choice(arith::SelectOp op) {
  const Interval condition = (*this)[op.getCondition()];
  const Interval a = (*this)[op.getTrueValue()], b = (*this)[op.getFalseValue()];
  if (condition.isPoint())
    return choose(condition.lo, a, b);
  const Interval either{least(a.lo, b.lo), greatest(a.hi, b.hi)};
  return choose(condition.lo, a, choose(condition.hi, either, b));
}

/// Nothing is known of a tensor's values over a range of indices, beyond their type.
Interval IntervalBuilder::load(lw::AuxLoadOp op) { return unknown(op); }

/// The guard speaks of the mod's values, and loose ends may lie beyond those.
Interval IntervalBuilder::assumed(lw::AssumeNarrowOp op) {
  const Interval limits = unknown(op), ends = (*this)[op.getInput()];
  const auto within = [&](Value end) { return greatest(least(end, limits.hi), limits.lo); };
  return {within(ends.lo), within(ends.hi)};
}

/// Rounding keeps order, so an op that is monotone on the reals is monotone on floats. What needs
/// care is NaN, from the difference of two infinities or from 0 times one.
IntervalBuilder::Rule IntervalBuilder::floatRule(Operation *op) {
  using enum Slope;
  const auto with = [&](ArrayRef<Slope> slopes, double magnitude) {
    Interval ends = monotone(op, slopes);
    // Doubling covers the rounding.
    if (2 * magnitude < std::numeric_limits<float>::max())
      ends.magnitude = 2 * magnitude;
    return ends;
  };
  const auto size = [&](unsigned i) { return (*this)[op->getOperand(i)].magnitude; };
  const auto factor = [&](unsigned i) {
    FloatAttr number;
    const bool usable =
        matchPattern(op->getOperand(i), m_Constant(&number)) && number.getValue().isNormal();
    return usable ? number.getValueAsDouble() : 0;
  };
  const auto scaled = [&](unsigned i, double by) {
    const Slope slope = by > 0 ? Up : Down;
    return with({slope, slope}, size(i) * std::abs(by));
  };
  if (isa<arith::SIToFPOp>(op) && !op->getOperand(0).getType().isInteger(1))
    return with(Up, 0x1p63);
  if (isa<arith::UIToFPOp>(op) && ranges[op->getOperand(0)].nonNegative())
    return with(Up, 0x1p63);
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return with(Up, size(0));
  if (isa<arith::NegFOp>(op))
    return with(Down, size(0));
  if (isa<math::FloorOp, math::CeilOp>(op))
    return with(Up, size(0) + 1);
  if (isa<arith::AddFOp, arith::SubFOp>(op) && (std::isfinite(size(0)) || std::isfinite(size(1))))
    return with({Up, isa<arith::AddFOp>(op) ? Up : Down}, size(0) + size(1));
  if (isa<arith::MulFOp>(op) && (factor(0) != 0 || factor(1) != 0))
    return factor(0) != 0 ? scaled(1, factor(0)) : scaled(0, factor(1));
  if (isa<arith::DivFOp>(op) && factor(1) != 0)
    return scaled(0, 1 / factor(1));
  return {};
}

} // namespace lanewise
