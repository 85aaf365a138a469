#include "templates/Kit/Signature/Witness.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise::rules {
namespace {

/// A formula shares nothing, so a longer one is given up. That keeps the work linear in the mod.
constexpr size_t longestFormula = 600;

Formula shortOrFalse(const Formula &holds) { return holds.size() > longestFormula ? "0" : holds; }

bool isBool(Value value) { return value.getType().isInteger(1); }

std::optional<int64_t> constantOf(Value value) {
  APInt bits;
  if (!matchPattern(value, m_ConstantInt(&bits)))
    return std::nullopt;
  return isBool(value) ? int64_t{bits.isOne()} : bits.getSExtValue();
}

const char *formOf(arith::CmpIOp op) {
  // By arith::CmpIPredicate, whose unsigned ones follow.
  constexpr std::array forms = {"({0} == {1})", "({0} != {1})", "({0} < {1})",
                                "({0} <= {1})", "({0} > {1})",  "({0} >= {1})"};
  const auto predicate = static_cast<size_t>(op.getPredicate());
  return predicate < (isBool(op.getLhs()) ? 2 : forms.size()) ? forms.at(predicate) : nullptr;
}

Known ofTwo(Operation &op, const Formula &x, const Formula &y) {
  const auto write = [&](const char *form) {
    return form ? Known(llvm::formatv(form, x, y).str()) : std::nullopt;
  };
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return write(formOf(compare));
  if (isBool(op.getResult(0)))
    return TypeSwitch<Operation *, Known>(&op)
        .Case([&](arith::AndIOp) { return both(x, y); })
        .Case([&](arith::OrIOp) { return either(x, y); })
        .Case([&](arith::XOrIOp) { return write("({0} != {1})"); })
        .Default(std::nullopt);

  const auto quotient = [&](const Formula &by) { return "(-ceildiv(-" + x + ", " + by + "))"; };
  const auto remainder = [&](const Formula &by) {
    return "(" + by + " ? " + x + " - " + quotient(by) + " * " + by + " : 0)";
  };
  const int64_t bits = constantOf(op.getOperand(1)).value_or(-2);
  const Known scale = bits >= 0 && bits < 63 ? Known(std::to_string(int64_t{1} << bits)) : Known();
  return TypeSwitch<Operation *, Known>(&op)
      .Case([&](arith::AddIOp) { return write("({0} + {1})"); })
      .Case([&](arith::SubIOp) { return write("({0} - {1})"); })
      .Case([&](arith::MulIOp) { return write("({0} * {1})"); })
      .Case([&](arith::MinSIOp) { return write("min({0}, {1})"); })
      .Case([&](arith::MaxSIOp) { return write("max({0}, {1})"); })
      .Case([&](lw::FloorDivOp) { return quotient(y); })
      .Case([&](lw::ModOp) { return remainder(y); })
      .Case([&](arith::ShLIOp) { return scale ? "(" + x + " * " + *scale + ")" : Known(); })
      .Case([&](arith::ShRSIOp) { return scale ? quotient(*scale) : Known(); })
      .Case([&](arith::XOrIOp) { return bits == -1 ? "(-1 - " + x + ")" : Known(); })
      .Case([&](arith::AndIOp) {
        const bool low = bits > 0 && bits < INT64_MAX && llvm::isMask_64(bits);
        return low ? remainder(std::to_string(bits + 1)) : Known();
      })
      .Default(std::nullopt);
}

Known join(const Known &x, const Known &y, Formula (*how)(const Formula &, const Formula &)) {
  if (x && y)
    return shortOrFalse(how(*x, *y));
  return x ? x : y;
}

} // namespace

Formula both(const Formula &x, const Formula &y) {
  if (x == "1" || y == "0" || x == y)
    return y;
  return y == "1" || x == "0" ? x : "(" + x + " && " + y + ")";
}

Formula either(const Formula &x, const Formula &y) {
  if (x == "0" || y == "1" || x == y)
    return y;
  return y == "0" || x == "1" ? x : "(" + x + " || " + y + ")";
}

Formula opposite(const Formula &x) {
  if (x == "0" || x == "1")
    return x == "0" ? "1" : "0";
  return "(!" + x + ")";
}

Witness::Witness(Block &mod, ArrayRef<Known> names) : mod(mod) {
  for (const auto [number, name] : llvm::enumerate(names)) {
    const Axes axes = number < lw::positionNames ? 1U << number : 0;
    facts[mod.getArgument(number)] = {name, axes, axes};
  }
  for (Operation &op : mod.without_terminator()) {
    if (op.getNumResults() != 1)
      continue;
    Facts found{formulaOf(op)};
    if (found.formula && found.formula->size() > longestFormula)
      found.formula.reset();
    for (const Value operand : op.getOperands()) {
      found.axes |= axesOf(operand);
      found.directAxes |= isa<lw::AuxLoadOp>(op) ? 0 : facts.lookup(operand).directAxes;
    }
    facts[op.getResult(0)] = found;
  }
  certain = judge(std::nullopt);
}

Known Witness::formulaOf(Operation &op) const {
  const Value result = op.getResult(0);
  if (isa<lw::AuxLoadOp>(op) || (!isBool(result) && !result.getType().isInteger(64)))
    return std::nullopt;
  if (const std::optional<int64_t> constant = constantOf(result))
    return std::to_string(*constant);
  if (auto scalar = dyn_cast<lw::ScalarLoadOp>(op))
    return scalar.getScalar().str() + ".value";
  SmallVector<Formula, 3> in;
  for (const Value operand : op.getOperands()) {
    const Known known = valueOf(operand);
    if (!known)
      return std::nullopt;
    in.push_back(*known);
  }
  if (isa<arith::ExtUIOp>(op))
    return in[0];
  if (isa<arith::SelectOp>(op))
    return "(" + in[0] + " ? " + in[1] + " : " + in[2] + ")";
  return in.size() == 2 ? ofTwo(op, in[0], in[1]) : std::nullopt;
}

Witness::Verdicts Witness::judge(std::optional<Guarded> index) const {
  Verdicts verdicts;
  const auto verdictOn = [&](Operation &op) -> Verdict {
    const Facts own = facts.lookup(op.getResult(0));
    // PyTorch's and_masks and or_masks start from a constant, which decides nothing.
    const auto side = [&](unsigned i, int64_t neutral) {
      const Value operand = op.getOperand(i);
      return constantOf(operand) == neutral ? Verdict() : verdicts.lookup(operand);
    };
    if (own.formula)
      return {opposite(*own.formula), own.formula};
    if (isa<arith::AndIOp>(op))
      return {join(side(0, 1)[0], side(1, 1)[0], either), join(side(0, 1)[1], side(1, 1)[1], both)};
    if (isa<arith::OrIOp>(op))
      return {join(side(0, 0)[0], side(1, 0)[0], both), join(side(0, 0)[1], side(1, 0)[1], either)};
    if (isa<arith::XOrIOp>(op) && constantOf(op.getOperand(1)) == 1)
      return {side(0, 0)[1], side(0, 0)[0]};
    const bool guards = !index || ((index->strict ? own.directAxes : own.axes) & index->axes) != 0;
    return guards ? Verdict{"0", "0"} : Verdict();
  };
  for (Operation &op : mod.without_terminator())
    if (op.getNumResults() == 1 && isBool(op.getResult(0)))
      verdicts.try_emplace(op.getResult(0), verdictOn(op));
  return verdicts;
}

const Witness::Uses &Witness::usesFor(Guarded index) {
  const auto [entry, fresh] = uses.try_emplace(index);
  Uses &found = entry->second;
  if (!fresh)
    return found;
  found.verdicts = judge(index);
  const auto passesOn = [&](Operation &op, unsigned operand) -> Formula {
    if (isa<arith::SelectOp>(op) && operand > 0)
      return certain.lookup(op.getOperand(0))[operand == 1 ? 1 : 0].value_or("0");
    if (!isa<arith::AndIOp, arith::OrIOp>(op) || !isBool(op.getResult(0)))
      return "1";
    const Verdict other = found.verdicts.lookup(op.getOperand(1 - operand));
    return other[isa<arith::AndIOp>(op) ? 1 : 0].value_or("1");
  };
  found.needed[mod.getTerminator()->getOperand(0)] = "1";
  for (Operation &op : llvm::reverse(mod.without_terminator())) {
    const Formula own =
        op.getNumResults() == 1 ? found.needed.lookup_or(op.getResult(0), "0") : "0";
    for (OpOperand &operand : op.getOpOperands()) {
      Formula &needed = found.needed.try_emplace(operand.get(), "0").first->second;
      const Formula more = either(needed, both(own, passesOn(op, operand.getOperandNumber())));
      if (more.size() <= longestFormula)
        needed = more;
    }
  }
  return found;
}

Formula Witness::keeps(Guarded index) {
  return usesFor(index).verdicts.lookup(mod.getTerminator()->getOperand(0))[1].value_or("1");
}

Formula Witness::needs(Value value, Guarded index) {
  return usesFor(index).needed.lookup_or(value, "0");
}

} // namespace lanewise::rules
