// The host bounds the size of each integer of a mod, from the launch's sizes and scalars. Each
// step is tested, so the first that is too large is computed exactly, though formulas wrap.
#include "compiler/Analysis/Indices.h"
#include "compiler/Analysis/Passes.h"
#include "dialects/Lw/Masks.h"
#include "templates/Kit/Addressing/Operands.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include <set>

using namespace mlir;
using llvm::formatv;

namespace lanewise {

#define GEN_PASS_DEF_ASSUMENARROW
#include "compiler/Analysis/Passes.h.inc"

namespace {

/// Formulas repeat what they share. Past these lengths a value, or a whole op, is left alone.
constexpr size_t longestBound = 1 << 10, longestGuard = 1 << 15;

struct Bound {
  Formula size;   ///< No value is larger.
  double typical; ///< The same with scalars of 1 and long sequences. A hash is past the limit.
  Formula exact;  ///< Of a value that holds for the whole launch; otherwise empty.
};

using Guards = llvm::SetVector<Formula, std::vector<Formula>, std::set<Formula>>;

bool isDivision(Operation *op) { return isa<lw::FloorDivOp, lw::ModOp>(op); }
bool mayGrow(Operation *op) { return isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op); }

/// Of an op on two values that hold for the whole launch.
Formula exactFormula(Operation *op, const Formula &x, const Formula &y) {
  return TypeSwitch<Operation *, Formula>(op)
      .Case([&](arith::AddIOp) { return formatv("({0} + {1})", x, y); })
      .Case([&](arith::SubIOp) { return formatv("({0} - {1})", x, y); })
      .Case([&](arith::MulIOp) { return formatv("({0} * {1})", x, y); })
      .Case([&](lw::FloorDivOp) { return formatv("(-ceildiv(-{0}, {1}))", x, y); })
      .Case([&](lw::ModOp) { return formatv("({0} + ceildiv(-{0}, {1}) * {1})", x, y); })
      .Case([&](arith::MinSIOp) { return formatv("min({0}, {1})", x, y); })
      .Case([&](arith::MaxSIOp) { return formatv("max({0}, {1})", x, y); })
      .Default(Formula());
}

Bound exactly(const Formula &formula, double typical) {
  return {formatv("max({0}, -{0})", formula), typical, formula};
}

class Assumptions {
public:
  Assumptions(const Mod &mod, Guards &guards)
      : block(mod.region->front()), ranges(block), indices(mod), guards(guards) {
    boundNames(Operands(cast<lw::Attends>(block.getParentOp()), Target()));
    for (Operation &op : block.without_terminator())
      if (op.getNumResults() == 1 && op.getResult(0).getType().isInteger(64))
        if (const std::optional<Bound> found = boundOf(&op);
            found && found->typical <= lw::narrowLimit && found->size.size() <= longestBound)
          bounds[op.getResult(0)] = *found;
  }

  /// Whether assuming would spare each key a division or 64-bit arithmetic.
  bool pays() const {
    return llvm::any_of(block.without_terminator(), [&](Operation &op) {
      if (!isDivision(&op) && !mayGrow(&op))
        return false;
      const Value result = op.getResult(0);
      const Axes axes = indices.axesOf(result);
      if (isDivision(&op))
        return (axes & (QueryAxis | LaneAxis)) && isOfScalars(op.getOperand(1));
      return (axes & LaneAxis) && bounds.contains(result) && !ranges[result].fits(32);
    });
  }

  /// Rewrites the mod, and adds what it then relies on to the guards.
  void apply() {
    SmallVector<OpOperand *> fixed;
    SmallVector<Value> grown;
    for (Operation &op : block.without_terminator()) {
      const Value result = op.getResult(0);
      const auto isBounded = [&](Value value) { return bounds.contains(value); };
      const bool bounded = isa<arith::CmpIOp>(op) ? llvm::all_of(op.getOperands(), isBounded)
                                                  : isBounded(result) && isArithmetic(&op);
      if (isFixed(result))
        continue;
      for (OpOperand &operand : op.getOpOperands())
        if (isOfScalars(operand.get()) && (bounded || isDivisor(operand))) {
          fixed.push_back(&operand);
          require(operand.get());
          if (isDivisor(operand))
            requirePositive(operand.get());
        }
      if (bounded && mayGrow(&op) && !ranges[result].fits(32) && !isNegation(&op)) {
        grown.push_back(result);
        require(result);
      }
    }
    OpBuilder b(block.getParentOp());
    for (OpOperand *operand : fixed) {
      const Formula &formula = bounds.at(operand->get()).exact;
      b.setInsertionPoint(operand->getOwner());
      operand->set(lw::LaunchValueOp::create(b, operand->get().getLoc(), b.getI64Type(), formula,
                                             guards.contains(formula + " > 0")));
    }
    for (Value value : grown) {
      b.setInsertionPointAfterValue(value);
      auto narrow = lw::AssumeNarrowOp::create(b, value.getLoc(), value);
      value.replaceAllUsesExcept(narrow, narrow);
    }
  }

private:
  static bool isArithmetic(Operation *op) {
    return mayGrow(op) || isDivision(op) ||
           isa<arith::MinSIOp, arith::MaxSIOp, arith::SelectOp>(op);
  }
  static bool isDivisor(OpOperand &use) {
    return isDivision(use.getOwner()) && use.getOperandNumber() == 1;
  }
  /// It cannot grow, and has to stay as it is for an `abs` to be known.
  bool isNegation(Operation *op) const {
    return isa<arith::SubIOp>(op) && ranges[op->getOperand(0)].constant() == 0;
  }
  bool isFixed(Value value) const {
    return bounds.contains(value) && !bounds.at(value).exact.empty();
  }
  bool isOfScalars(Value value) const { return isFixed(value) && !ranges[value].constant(); }

  void boundNames(const Operands &tensors) {
    constexpr double many = 1 << 17, few = 1 << 7;
    const auto bind = [&](std::initializer_list<lw::ModArg> names, const Formula &size,
                          double typical) {
      for (const lw::ModArg name : names)
        bounds[block.getArgument(name)] = {size, typical};
    };
    // A ragged tile's padding lies less than 1,024 past the end.
    bind({lw::Q, lw::QLen, lw::QStart}, "(" + tensors.q.tokens() + " + 1024)", many);
    bind({lw::Kv, lw::KvLen, lw::KvStart}, "(" + tensors.sequences.capacity() + " + 1024)", many);
    bind({lw::B}, tensors.sequences.count(), few);
    bind({lw::H}, tensors.q.heads(), few);
  }

  std::optional<Bound> boundOf(Operation *op) const {
    const Range range = ranges[op->getResult(0)];
    const double largest = static_cast<double>(std::max(range.hi, -range.lo));
    if (range.constant())
      return exactly(formatv("({0})", *range.constant()), largest);
    if (auto scalar = dyn_cast<lw::ScalarLoadOp>(op))
      return exactly(scalar.getScalar().str() + ".value", 1);
    const ValueRange operands = op->getOperands().take_back(2);
    if (!isArithmetic(op) || !bounds.contains(operands[0]) || !bounds.contains(operands[1]))
      return Bound{formatv("{0:f0}", largest), largest};

    const Bound &x = bounds.at(operands[0]), &y = bounds.at(operands[1]);
    Bound found{formatv("max({0}, {1})", x.size, y.size), std::max(x.typical, y.typical)};
    if (isa<arith::AddIOp, arith::SubIOp>(op))
      found = {formatv("({0} + {1})", x.size, y.size), x.typical + y.typical};
    else if (isa<arith::MulIOp>(op))
      found = {formatv("({0} * {1})", x.size, y.size), x.typical * y.typical};
    else if (isa<lw::ModOp>(op))
      found = {y.size, y.typical};
    else if (isa<lw::FloorDivOp>(op) && y.exact.empty())
      found = {x.size, x.typical};
    else if (isa<lw::FloorDivOp>(op))
      found = {formatv("ceildiv({0}, {1})", x.size, y.size), x.typical / std::max(y.typical, 1.0)};
    if (!x.exact.empty() && !y.exact.empty())
      if (const Formula exact = exactFormula(op, x.exact, y.exact); !exact.empty())
        return exactly(exact, found.typical);
    return found;
  }

  void requirePositive(Value value) { guards.insert(bounds.at(value).exact + " > 0"); }

  /// Requires `value`, and all that its bound rests on, to be within the limit.
  void require(Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || !bounds.contains(value) || ranges[value].constant() ||
        !required.insert(value).second)
      return;
    const Bound &bound = bounds.at(value);
    if (isa<lw::ScalarLoadOp>(op)) // The least integer is its own negation.
      guards.insert(formatv("{0} >= -{1} && {0} <= {1}", bound.exact, lw::narrowLimit));
    if (!isArithmetic(op))
      return;
    for (const Value operand : op->getOperands())
      require(operand);
    if (isDivision(op) && isFixed(value))
      requirePositive(op->getOperand(1));
    if (mayGrow(op))
      guards.insert(formatv("{0} <= {1}", bound.size, lw::narrowLimit));
  }

  Block &block;
  const Ranges ranges;
  const Indices indices;
  Guards &guards;
  DenseMap<Value, Bound> bounds;
  DenseSet<Value> required;
};

struct AssumeNarrow : impl::AssumeNarrowBase<AssumeNarrow> {
  void runOnOperation() override {
    for (lw::Attends op : llvm::to_vector(getOperation().getOps<lw::Attends>())) {
      op->removeAttr(lw::assumesAttr);
      op->removeAttr(lw::fallbackAttr);
      OpBuilder b(op);
      Operation *narrow = b.clone(*op);
      Guards guards;
      for (const Mod &mod : modsOf(narrow))
        if (mod.form && !mod.region->empty())
          if (Assumptions assumptions(mod, guards); assumptions.pays())
            assumptions.apply();
      const Formula guard = llvm::join(guards, " && ");
      if (guard.empty() || guard.size() > longestGuard) {
        narrow->erase();
        continue;
      }
      narrow->setAttr(lw::assumesAttr, b.getStringAttr(guard));
      op->setAttr(lw::fallbackAttr, b.getUnitAttr());
    }
  }
};

} // namespace
} // namespace lanewise
