// The interval builder's driver and building blocks. IntervalRules.cpp has the rule for each op.
#include "compiler/Analysis/Intervals.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace lanewise {

IntervalBuilder::IntervalBuilder(Block &source, Block &target)
    : ranges(source),
      builder(ImplicitLocOpBuilder::atBlockEnd(target.getParent()->getLoc(), &target)) {}

void IntervalBuilder::visit(Operation *op) {
  builder.setLoc(op->getLoc());
  const auto allOperands = [&](auto holds) {
    return llvm::all_of(op->getOperands(), [&](Value value) { return holds((*this)[value]); });
  };
  if (allOperands([](Interval operand) { return operand.isPoint(); })) {
    IRMapping points;
    for (Value operand : op->getOperands())
      points.map(operand, (*this)[operand].lo);
    builder.clone(*op, points);
    for (Value result : op->getResults()) {
      Interval point{points.lookup(result), points.lookup(result)};
      if (FloatAttr number; matchPattern(result, m_Constant(&number)))
        point.magnitude = std::abs(number.getValueAsDouble());
      else if (isa<arith::SIToFPOp>(op))
        point.magnitude = 0x1p63;
      bind(result, point);
    }
    return;
  }
  const bool bounded = allOperands([](Interval operand) { return operand.lo != nullptr; });
  for (Value result : op->getResults()) {
    Rule rule;
    if (bounded)
      rule = isa<IntegerType>(result.getType()) ? integerRule(op) : floatRule(op);
    bind(result, rule ? *rule : unknown(result));
  }
}

Interval IntervalBuilder::monotone(Operation *op, ArrayRef<Slope> slopes) {
  // The extreme lies at a corner: try both ends of each operand whose slope is not known.
  const auto extreme = [&](Slope fromLo) {
    SmallVector<SmallVector<Value, 2>, 4> corners(1);
    for (auto [operand, slope] : llvm::zip_equal(op->getOperands(), slopes)) {
      const Interval ends = (*this)[operand];
      const size_t count = corners.size();
      for (size_t i = 0; i < count; ++i) {
        if (slope == Slope::Either && !ends.isPoint()) {
          auto other = corners[i];
          other.push_back(ends.lo);
          corners.push_back(std::move(other));
        }
        corners[i].push_back(slope == fromLo ? ends.lo : ends.hi);
      }
    }
    Value best;
    for (const auto &corner : corners) {
      Operation *copy = builder.clone(*op);
      copy->setOperands(corner);
      // A corner may overflow where no value of the mod does.
      if (auto flagged = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(copy))
        copy->setAttr(
            flagged.getIntegerOverflowAttrName(),
            builder.getAttr<arith::IntegerOverflowFlagsAttr>(arith::IntegerOverflowFlags::none));
      const Value value = copy->getResult(0);
      best = !best ? value : fromLo == Slope::Up ? least(best, value) : greatest(best, value);
    }
    return best;
  };
  return {extreme(Slope::Up), extreme(Slope::Down)};
}

Interval IntervalBuilder::equality(Interval a, Interval b) {
  const auto both = [&](Value x, Value y, Value z, Value w) {
    const Value first = atMost(x, y);
    return make<arith::AndIOp>(first, atMost(z, w));
  };
  return {both(a.hi, b.lo, b.hi, a.lo), both(a.lo, b.hi, b.lo, a.hi)};
}

Interval IntervalBuilder::negation(Interval a) {
  const Value ones = constant(a.lo.getType(), -1);
  return {make<arith::XOrIOp>(a.hi, ones), make<arith::XOrIOp>(a.lo, ones)};
}

Interval IntervalBuilder::unknown(Value value) {
  if (!isa<IntegerType>(value.getType()))
    return {};
  const Range range = ranges[value];
  const Value lo = constant(value.getType(), range.lo);
  return {lo, range.constant() ? lo : constant(value.getType(), range.hi)};
}

Interval IntervalBuilder::choose(Value condition, Interval a, Interval b) {
  return {make<arith::SelectOp>(condition, a.lo, b.lo),
          make<arith::SelectOp>(condition, a.hi, b.hi)};
}

IntervalBuilder::Slope IntervalBuilder::signOf(Value value) const {
  const Range range = ranges[value];
  return range.lo >= 0 ? Slope::Up : range.hi <= 0 ? Slope::Down : Slope::Either;
}

Value IntervalBuilder::constant(Type type, Wide value) {
  const APInt bits = APInt(64, static_cast<uint64_t>(value)).trunc(type.getIntOrFloatBitWidth());
  return make<arith::ConstantOp>(IntegerAttr::get(type, bits));
}

Value IntervalBuilder::atMost(Value a, Value b) {
  if (isa<FloatType>(a.getType()))
    return make<arith::CmpFOp>(arith::CmpFPredicate::OLE, a, b);
  using enum arith::CmpIPredicate;
  return make<arith::CmpIOp>(a.getType().isInteger(1) ? ule : sle, a, b);
}

Value IntervalBuilder::least(Value a, Value b) {
  return a.getType().isInteger(1) ? make<arith::AndIOp>(a, b) : make<arith::MinSIOp>(a, b);
}

Value IntervalBuilder::greatest(Value a, Value b) {
  return a.getType().isInteger(1) ? make<arith::OrIOp>(a, b) : make<arith::MaxSIOp>(a, b);
}

} // namespace lanewise
