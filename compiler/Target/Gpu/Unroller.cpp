#include "compiler/Target/Gpu/Unroller.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Pending constants stay below this, and a difference clamped to it still compares rightly.
constexpr int far = 1 << 20;

bool isExactSum(Operation &op) {
  return isa<arith::AddIOp, arith::SubIOp>(op) &&
         cast<arith::ArithIntegerOverflowFlagsInterface>(op).hasNoSignedWrap();
}

bool isSignedCompare(Operation &op) {
  auto compare = dyn_cast<arith::CmpIOp>(op);
  return compare && compare.getPredicate() <= arith::CmpIPredicate::sge;
}

/// `x - y` clamped to `far`, with no wider type: LLVM would widen each compare that follows.
Val clampedGap(const Val &x, const Val &y) {
  Emitter &e = x.emitter();
  const Val size = e.fold<arith::MinUIOp>(max(x, y) - min(x, y), e.constant(x.type(), far)).i32();
  return select(x < y, -size, size);
}

} // namespace

Unroller::Term Unroller::settle(const Term &term) {
  if (!term.pending)
    return term;
  Val &sum = settled[{term.base, *term.pending}];
  if (!sum.exists())
    sum = term.base + *term.pending;
  return {sum, term.byRow, true};
}

Unroller::Term Unroller::once(Operation &op, tile::Coord at, ArrayRef<Term> operands,
                              function_ref<Val()> make) {
  const bool byRow = llvm::any_of(operands, [](const Term &term) { return term.byRow; });
  const bool byCol = llvm::any_of(operands, [](const Term &term) { return term.byCol; });
  Val &value = built[{&op, byRow ? at.row : -1, byCol ? at.col : -1}];
  if (!value.exists())
    value = make();
  return {value, byRow, byCol};
}

Unroller::Term Unroller::evaluate(Operation &op, tile::Coord at, ArrayRef<Term> operands) {
  auto copyOf = [&](ArrayRef<Term> inputs) {
    return once(op, at, inputs, [&] {
      Operation *copy = e.insert(op.cloneWithoutRegions());
      copy->setOperands(llvm::map_to_vector(inputs, [](const Term &x) { return Value(x.base); }));
      return e.wrap(copy->getResult(0));
    });
  };
  // With one pending operand at most, the constants never grow.
  const bool defers = llvm::count_if(operands, [](const Term &x) { return x.pending; }) == 1 &&
                      llvm::none_of(operands, [](const Term &x) { return x.byCol; });
  if (defers && isa<arith::SIToFPOp>(op)) {
    const Term first = copyOf(operands);
    return {first.base + operands[0].pending.value_or(0), first.byRow, true};
  }
  if (defers && isExactSum(op)) {
    Term sum = copyOf(operands);
    sum.pending = operands[0].pending.value_or(0) +
                  (isa<arith::SubIOp>(op) ? -1 : 1) * operands[1].pending.value_or(0);
    return sum;
  }
  if (defers && isSignedCompare(op)) {
    const Term gap =
        once(op, at, operands, [&] { return clampedGap(operands[0].base, operands[1].base); });
    const Val limit = e.i32(operands[1].pending.value_or(0) - operands[0].pending.value_or(0));
    return {e.fold<arith::CmpIOp>(cast<arith::CmpIOp>(op).getPredicate(), gap.base, limit),
            gap.byRow, true};
  }
  return copyOf(llvm::map_to_vector(operands, [&](const Term &term) { return settle(term); }));
}

Vals Unroller::build(tile::Coord at, ArrayRef<Term> arguments) {
  DenseMap<Value, Term> known;
  for (auto [argument, given] : llvm::zip_equal(body.getArguments(), arguments))
    known[argument] = given;
  auto lookUp = [&](Value value) {
    const auto found = known.find(value);
    return found == known.end() ? Term{outer(value)} : found->second;
  };
  for (Operation &op : body.without_terminator()) {
    const Term result = evaluate(op, at, llvm::map_to_vector(op.getOperands(), lookUp));
    known[op.getResult(0)] = result;
  }
  return llvm::map_to_vector<4>(body.getTerminator()->getOperands(),
                                [&](Value value) { return settle(lookUp(value)).base; });
}

} // namespace lanewise
