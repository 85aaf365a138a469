#include "compiler/Analysis/Indices.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

#include <bit>

using namespace mlir;

namespace lanewise {
namespace {

unsigned zerosOf(uint64_t value) { return std::countr_zero(value); }

} // namespace

void Indices::Sum::add(const Sum &other, uint64_t factor) {
  constant += other.constant * factor;
  for (auto [term, coefficient] : other.terms)
    if ((terms[term] += coefficient * factor) == 0)
      terms.erase(term);
}

Indices::Indices(const Mod &mod) : block(mod.region->front()), ranges(block) {
  for (BlockArgument argument : block.getArguments()) {
    Facts &name = facts[argument];
    name.sum.terms[argument] = 1;
    name.axes = mod.axesOf(argument);
    name.arithmetic = argument.getType().isInteger(64);
  }
  for (Operation &op : block)
    for (Value result : op.getResults())
      facts.try_emplace(result, factsOf(result));
}

std::optional<Indices::Sum> Indices::linearSum(Operation *op) const {
  Sum sum;
  if (APInt value; matchPattern(op, m_ConstantInt(&value))) {
    sum.constant = value.getZExtValue();
    return sum;
  }
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return {};
  const Sum &lhs = facts.at(op->getOperand(0)).sum, &rhs = facts.at(op->getOperand(1)).sum;
  if (!isa<arith::MulIOp>(op)) {
    sum.add(lhs, 1);
    sum.add(rhs, isa<arith::AddIOp>(op) ? 1 : -1);
  } else if (lhs.terms.empty()) {
    sum.add(rhs, lhs.constant);
  } else if (rhs.terms.empty()) {
    sum.add(lhs, rhs.constant);
  } else {
    return {};
  }
  return sum;
}

Indices::Facts Indices::factsOf(Value result) const {
  Operation *op = result.getDefiningOp();
  const bool integer = result.getType().isInteger(64);
  Facts found;
  found.arithmetic =
      integer &&
      isa<arith::ConstantOp, lw::ScalarLoadOp, arith::AddIOp, arith::SubIOp, arith::MulIOp,
          lw::FloorDivOp, lw::ModOp>(op) &&
      llvm::all_of(op->getOperands(), [&](Value operand) { return isArithmetic(operand); });
  if (const std::optional<Sum> sum = integer ? linearSum(op) : std::nullopt) {
    found.sum = *sum;
    for (Value term : sum->terms.keys())
      found.axes |= axesOf(term);
  } else {
    found.sum.terms[result] = 1;
    for (Value operand : op->getOperands())
      found.axes |= axesOf(operand);
  }
  return found;
}

bool Indices::isNonNegative(Value value) const {
  const Sum &sum = facts.at(value).sum;
  const auto exactly = [](uint64_t bits) {
    return Range{static_cast<int64_t>(bits), static_cast<int64_t>(bits)};
  };
  Range range = exactly(sum.constant);
  for (auto [term, coefficient] : sum.terms) {
    range = range + ranges[term] * exactly(coefficient);
    if (!range.fits(64))
      return false;
  }
  return range.nonNegative();
}

std::optional<Indices::Run> Indices::runOfSum(Value value, const Runs &terms) const {
  const Sum &sum = facts.at(value).sum;
  Run total{0, zerosOf(sum.constant)};
  for (auto [term, coefficient] : sum.terms) {
    const std::optional<Run> run = terms.lookup(term);
    if (!run)
      return {};
    total.step += run->step * coefficient;
    total.zeros = std::min(total.zeros, run->zeros + zerosOf(coefficient));
  }
  return total;
}

std::optional<Indices::Run> Indices::runOfTerm(Operation *op, unsigned width,
                                               const Runs &terms) const {
  if (isa<lw::ScalarLoadOp>(op))
    return Run{};
  if (!isa<arith::MulIOp, lw::FloorDivOp, lw::ModOp>(op))
    return {};
  const std::optional<Run> lhs = runOfSum(op->getOperand(0), terms);
  const std::optional<Run> rhs = runOfSum(op->getOperand(1), terms);
  if (!lhs || !rhs || rhs->step != 0)
    return {};
  if (isa<arith::MulIOp>(op))
    return lhs->step == 0 ? std::optional(Run{0, std::min(lhs->zeros + rhs->zeros, 64U)})
                          : std::nullopt;

  const Range divisor = ranges[op->getOperand(1)];
  // Such a run never crosses a multiple of the divisor.
  const bool staysInPeriod =
      lhs->step == 1 && divisor.lo > 0 && std::min(lhs->zeros, rhs->zeros) >= zerosOf(width);
  if (isa<lw::ModOp>(op))
    return lhs->step == 0 || staysInPeriod
               ? std::optional(Run{lhs->step, std::min(lhs->zeros, rhs->zeros)})
               : std::nullopt;

  const int64_t by = divisor.constant().value_or(0);
  const bool shifts = by > 0 && llvm::isPowerOf2_64(by) && lhs->zeros >= zerosOf(by);
  const unsigned zeros = shifts ? lhs->zeros - zerosOf(by) : 0;
  if (lhs->step == 0 || staysInPeriod)
    return Run{0, zeros};
  if (by > 0 && lhs->step == static_cast<uint64_t>(by) && ranges[op->getOperand(0)].fits(63))
    return Run{1, zeros};
  return {};
}

bool Indices::isAlignedRun(Value value, unsigned width) const {
  auto [entry, fresh] = runsByWidth.try_emplace(width);
  Runs &terms = entry->second;
  if (fresh) {
    for (Value name : block.getArguments())
      terms[name] = axesOf(name) == LaneAxis ? Run{1, zerosOf(width)} : Run{};
    for (Operation &op : block)
      for (Value result : op.getResults())
        if (isArithmetic(result))
          terms.try_emplace(result, runOfTerm(&op, width, terms));
  }
  const std::optional<Run> run = runOfSum(value, terms);
  return run && run->step == 1 && run->zeros >= zerosOf(width);
}

} // namespace lanewise
