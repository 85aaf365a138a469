#include "compiler/Target/Gpu/Unroller.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Pending constants stay below this, and a difference clamped to it still compares rightly.
constexpr int far = 1 << 20;
constexpr int wordBits = 32;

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

Unroller::Columns Unroller::Columns::of(const tile::Layout &layout) {
  const auto modes = llvm::filter_to_vector(
      layout.values, [](const tile::Mode &mode) { return mode.axis == tile::Axis::Col; });
  if (modes.size() != 2 || modes[0].stride != 1)
    return {};
  return {modes[0].size * modes[1].size, modes[0].size, modes[1].stride};
}

Unroller::Term Unroller::settle(const Term &term, int col) {
  if (term.slope == 0 && !term.packed)
    return term;
  const int offset = term.packed ? columns.before(col) : term.slope * col;
  Val &value = (term.packed ? flags : sums)[{term.base, offset}];
  if (!value.exists())
    value = term.packed ? (term.base & (int64_t{1} << offset)) != 0 : term.base + offset;
  return {value, term.byRow, true};
}

/// One of the two has a slope.
Unroller::Term Unroller::compare(Operation &op, tile::Coord at, const Term &x, const Term &y) {
  using enum arith::CmpIPredicate;
  const arith::CmpIPredicate predicate = cast<arith::CmpIOp>(op).getPredicate();
  const int slope = x.slope - y.slope;
  if (columns.count == 0 || columns.count > wordBits) {
    const Term gap = once(op, at, {x, y}, [&] { return clampedGap(x.base, y.base); });
    return {e.fold<arith::CmpIOp>(predicate, gap.base, e.i32(-slope * at.col)), gap.byRow, true};
  }
  Term word = once(op, at, {x, y}, [&] {
    const Val tie = slope > 0 ? clampedGap(y.base, x.base) : clampedGap(x.base, y.base);
    auto before = [&](const Val &col) {
      const Val count = min(columns.before(max(col, 0)), columns.count);
      return ((e.i64(1) << count.u64()) - 1).i32();
    };
    // The columns at which x is less than y, and those at which it is greater.
    auto side = [&](bool less) { return less == (slope > 0) ? before(tie) : before(tie + 1) ^ -1; };
    if (predicate == eq || predicate == ne)
      return (side(true) | side(false)) ^ (predicate == eq ? -1 : 0);
    return side(predicate == slt || predicate == sge) ^
           (predicate == sle || predicate == sge ? -1 : 0);
  });
  word.packed = true;
  return word;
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
  const bool byCol = llvm::any_of(operands, [](const Term &x) { return x.byCol; });
  // With one pending operand at most, the constants never grow.
  const bool defers =
      !byCol && llvm::count_if(operands, [](const Term &x) { return x.slope; }) == 1;
  if (defers && isa<arith::SIToFPOp>(op)) {
    const Term first = copyOf(operands);
    return {first.base + operands[0].slope * at.col, first.byRow, true};
  }
  if (defers && isExactSum(op)) {
    Term sum = copyOf(operands);
    sum.slope = operands[0].slope + (isa<arith::SubIOp>(op) ? -1 : 1) * operands[1].slope;
    return sum;
  }
  if (defers && isSignedCompare(op))
    return compare(op, at, operands[0], operands[1]);
  if (!byCol && isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op) &&
      llvm::any_of(operands, [](const Term &x) { return x.packed; })) {
    Term word = once(op, at, operands, [&] {
      auto wordOf = [](const Term &x) { return x.packed ? x.base : select(x.base, -1, 0); };
      const Val x = wordOf(operands[0]), y = wordOf(operands[1]);
      if (isa<arith::XOrIOp>(op))
        return x ^ y;
      return isa<arith::AndIOp>(op) ? x & y : x | y;
    });
    word.packed = true;
    return word;
  }
  return copyOf(
      llvm::map_to_vector(operands, [&](const Term &term) { return settle(term, at.col); }));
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
                                [&](Value value) { return settle(lookUp(value), at.col).base; });
}

} // namespace lanewise
