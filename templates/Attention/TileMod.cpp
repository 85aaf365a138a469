#include "templates/Attention/TileMod.h"

#include "templates/Mods/Inline.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace lanewise {
namespace {

/// What a value varies with. Each level includes those before it.
enum class Level { Work, Row, Score };

void bind(IRMapping &known, Block &mod, lw::ModArg name, const Val &value) {
  known.map(mod.getArgument(name), Value(value.i64()));
}

void bindWork(IRMapping &known, Block &mod, const Work &work) {
  for (const auto &[name, value] : work.fixedNames())
    bind(known, mod, name, value);
  bind(known, mod, lw::H, work.head);
}

void bindRow(IRMapping &known, Block &mod, const Row &row) {
  bind(known, mod, lw::H, row.head);
  bind(known, mod, lw::Q, row.q);
}

/// The ops of a mod that depend on the score.
SmallVector<Operation *> opsOnScore(Block &mod) {
  if (mod.getNumArguments() <= lw::Score)
    return {};
  SmallVector<Operation *> ops;
  DenseSet<Value> fromScore = {mod.getArgument(lw::Score)};
  for (Operation &op : mod.without_terminator())
    if (llvm::any_of(op.getOperands(),
                     [&](Value operand) { return fromScore.contains(operand); })) {
      fromScore.insert(op.getResult(0));
      ops.push_back(&op);
    }
  return ops;
}

/// Arithmetic on the score, which is rounded already, may fuse, use reciprocals and join its
/// factors. The rest stays exact, since `floor(kv / 3)` can tell.
void loosenScoreArithmetic(Block &mod) {
  using enum arith::FastMathFlags;
  for (Operation *op : opsOnScore(mod))
    if (const bool scales = isa<arith::MulFOp, arith::DivFOp>(op);
        scales || isa<arith::AddFOp, arith::SubFOp>(op))
      op->setAttr("fastmath",
                  arith::FastMathFlagsAttr::get(
                      op->getContext(), scales ? contract | arcp | reassoc | nsz : contract));
}

/// The mod's tanh of the score, if it has one and no more.
math::TanhOp loneTanh(Block &mod) {
  const auto all = llvm::filter_to_vector(opsOnScore(mod), llvm::IsaPred<math::TanhOp>);
  return all.size() == 1 ? cast<math::TanhOp>(all[0]) : math::TanhOp();
}

/// Up to this size of its argument, `shortTanh` is good to a relative 2^-19.
constexpr double shortTanhLimit = 0.5;

Val shortTanh(const Val &x) {
  // The full form has `x * x` too, and LLVM would compute them all before the branch, and spill.
  const Val square = fma(x, x, 0.0);
  Val series = fma(square, -0.044750263, 0.132053487);
  for (const double term : {-0.333281587, 1.0})
    series = fma(series, square, term);
  return x * series;
}

} // namespace

IRMapping namesAt(Block &mod, const Work &work, const Row &row, const Val &kv) {
  IRMapping known;
  bindWork(known, mod, work);
  bindRow(known, mod, row);
  bind(known, mod, lw::Kv, kv);
  return known;
}

TileMod::TileMod(KernelBuilder &k, Region &mod, const Work &work, Type scores,
                 ArrayRef<StagedValue> staged)
    : k(k), mod(mod.front()), staged(staged) {
  loosenScoreArithmetic(this->mod);
  hoist(work, scores);
}

bool TileMod::isStaged(Operation *op) const {
  return llvm::any_of(staged,
                      [&](const StagedValue &entry) { return entry.value.getDefiningOp() == op; });
}

void TileMod::hoist(const Work &work, Type scores) {
  DenseMap<Value, Level> levels = {{mod.getArgument(lw::Q), Level::Row},
                                   {mod.getArgument(lw::Kv), Level::Score}};
  if (!matchPattern(Value(work.heads), m_One()))
    levels[mod.getArgument(lw::H)] = Level::Row;
  if (mod.getNumArguments() > lw::Score)
    levels[mod.getArgument(lw::Score)] = Level::Score;

  SetVector<Value> fixed;
  SetVector<Value> rowwise;
  for (Operation &op : mod) {
    Level level = op.getNumResults() == 0 || isStaged(&op) ? Level::Score : Level::Work;
    for (const Value operand : op.getOperands())
      level = std::max(level, levels.lookup(operand));
    if (op.getNumResults() > 0)
      levels[op.getResult(0)] = level;
    for (const Value operand : op.getOperands())
      if (levels.lookup(operand) < level && !isStaged(&op))
        (levels.lookup(operand) == Level::Work ? fixed : rowwise).insert(operand);
  }

  bindWork(uniform, mod, work);
  inlineMod(k, mod, fixed.getArrayRef(), uniform);
  perRow.assign(rowwise.begin(), rowwise.end());
  if (!perRow.empty())
    rowTiles = k.map(k.perRow(scores), {}, [&](Val row, Val, const Vals &) {
      IRMapping known = uniform;
      bindRow(known, mod, work.row(row));
      return inlineMod(k, mod, perRow, known);
    });
}

Val TileMod::applyWith(const Val &scores, const Vals &inputs, Use use,
                       function_ref<Val(IRMapping &, const Val &, ArrayRef<Val>)> bindRest) const {
  Vals all = rowTiles;
  all.append(inputs);
  all.push_back(scores);
  const size_t scoreIndex = all.size() - 1;
  // `finish` takes the names of one score and the last input's element, and gives the result.
  auto mapped = [&](function_ref<Val(IRMapping &, const Val &)> finish) {
    return k.map(scores.type(), all, [&](Val, Val col, const Vals &elements) {
      IRMapping known = uniform;
      for (auto [value, element] : llvm::zip_first(perRow, elements))
        known.map(value, Value(element));
      bind(known, mod, lw::Kv, bindRest(known, col, ArrayRef(elements).drop_front(perRow.size())));
      return Vals{use(elements[scoreIndex], [&](Val score) {
        if (mod.getNumArguments() > lw::Score)
          known.map(mod.getArgument(lw::Score), Value(score));
        return finish(known, elements.back());
      })};
    })[0];
  };
  auto whole = [&](IRMapping &known, const Val &) { return inlineMod(k, mod, known)[0]; };
  math::TanhOp tanh = loneTanh(mod);
  if (!shortcutsTanh || !tanh)
    return mapped(whole);

  // A softcap's scores mostly lie well under the cap, where tanh needs no special function unit.
  Var values =
      mapped([&](IRMapping &known, Val) { return inlineMod(k, mod, tanh.getOperand(), known)[0]; });
  auto each = [&](function_ref<Val(const Val &)> function) {
    return k.map({values}, [&](const Vals &x) { return function(x[0]); });
  };
  k.when(
      k.any(each([](const Val &x) { return abs(x) > shortTanhLimit; })),
      [&] { values = each([&](const Val &x) { return k.fold<math::TanhOp>(x); }); },
      [&] { values = each(shortTanh); });
  all.push_back(values);
  return mapped([&](IRMapping &known, const Val &value) {
    known.map(tanh.getResult(), Value(value));
    return whole(known, value);
  });
}

Val TileMod::apply(const Val &scores, const Val &begin, const Vals &buffers, Use use) const {
  Vals inputs;
  SmallVector<StagedValue> own;
  for (auto [entry, buffer] : llvm::zip_equal(staged, buffers))
    if (entry.value.getDefiningOp()->getBlock() == &mod) {
      own.push_back(entry);
      inputs.push_back(entry.read(k, buffer, scores.type()));
    }
  return applyWith(scores, inputs, use,
                   [&](IRMapping &known, const Val &col, ArrayRef<Val> values) {
                     for (auto [entry, value] : llvm::zip_first(own, values))
                       known.map(entry.value, Value(entry.widen(value)));
                     return k.fold<arith::AddIOp>(begin, col, arith::IntegerOverflowFlags::nsw);
                   });
}

Val TileMod::applyAt(const Val &scores, const Val &keys, Use use) const {
  return applyWith(scores, {keys}, use, [](IRMapping &, const Val &, ArrayRef<Val> values) {
    return max(values[0], 0);
  });
}

} // namespace lanewise
