// Interval arithmetic that emits code: each rule builds the ops that bound one op of a mod.
#pragma once

#include "compiler/Analysis/Ranges.h"
#include "dialects/Lw/Lw.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <limits>

namespace lanewise {

/// The least and the greatest that a value can be within a box of names.
///
/// - An integer's ends lie in its static range, so what `Ranges` proves of an op holds for its
/// ends.
/// - False is less than true: `lo` says "surely" and `hi` says "possibly".
/// - A float is NaN either nowhere, or everywhere and at both ends. Otherwise its ends are null.
struct Interval {
  mlir::Value lo, hi;
  /// Of a float: no value is larger in size. Infinite where the value may not be finite.
  double magnitude = std::numeric_limits<double>::infinity();

  bool isPoint() const { return lo && lo == hi; }
};

class IntervalBuilder {
public:
  /// Reads the mod in `source`, and appends to `target`.
  IntervalBuilder(mlir::Block &source, mlir::Block &target);

  void bind(mlir::Value value, Interval interval) { intervals[value] = interval; }
  Interval operator[](mlir::Value value) const { return intervals.at(value); }

  /// Bounds the results of `op`, whose operands are bound.
  void visit(mlir::Operation *op);

private:
  /// How a result moves as one operand grows. `Either` is monotone, in a direction not known.
  enum class Slope { Up, Down, Either };
  using Rule = std::optional<Interval>;

  Rule integerRule(mlir::Operation *op);
  Rule floatRule(mlir::Operation *op);
  Rule sum(mlir::Operation *op, Slope second);
  Rule product(mlir::Operation *op);
  Rule quotient(lw::FloorDivOp op);
  Interval remainder(Interval value, mlir::Value divisor);
  Interval absolute(Interval a);
  Rule bitwise(mlir::Operation *op);
  Rule comparison(mlir::arith::CmpIOp op);
  Rule comparison(mlir::arith::CmpFOp op);
  Interval choice(mlir::arith::SelectOp op);
  Interval load(lw::AuxLoadOp op);
  Interval assumed(lw::AssumeNarrowOp op);

  Interval monotone(mlir::Operation *op, llvm::ArrayRef<Slope> slopes);
  Interval equality(Interval a, Interval b);
  Interval negation(Interval a);
  Interval unknown(mlir::Value value);
  Interval choose(mlir::Value condition, Interval a, Interval b);
  Slope signOf(mlir::Value value) const;

  template <typename Op, typename... Args> mlir::Value make(Args... args) {
    return Op::create(builder, args...);
  }
  mlir::Value constant(mlir::Type type, Wide value);
  mlir::Value atMost(mlir::Value a, mlir::Value b);
  mlir::Value least(mlir::Value a, mlir::Value b);
  mlir::Value greatest(mlir::Value a, mlir::Value b);

  Ranges ranges;
  mlir::ImplicitLocOpBuilder builder;
  llvm::DenseMap<mlir::Value, Interval> intervals;
};

} // namespace lanewise
