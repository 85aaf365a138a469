#include "templates/Attention/TileMod.h"

#include "templates/Mods/AuxTensor.h"
#include "templates/Mods/Inline.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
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

/// Arithmetic on the score, which is rounded already, may fuse and use reciprocals. The rest stays
/// exact, since `floor(kv / 3)` can tell.
void loosenScoreArithmetic(Block &mod) {
  if (mod.getNumArguments() <= lw::Score)
    return;
  const auto flags = arith::FastMathFlagsAttr::get(
      mod.getParentOp()->getContext(), arith::FastMathFlags::contract | arith::FastMathFlags::arcp);
  DenseSet<Value> fromScore = {mod.getArgument(lw::Score)};
  for (Operation &op : mod.without_terminator()) {
    if (llvm::none_of(op.getOperands(), [&](Value operand) { return fromScore.contains(operand); }))
      continue;
    fromScore.insert(op.getResult(0));
    if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp>(op))
      op.setAttr("fastmath", flags);
  }
}

} // namespace

void StagedLoad::copy(KernelBuilder &k, const Val &buffer, const Work &work,
                      const Val &begin) const {
  const AuxTensor tensor(load);
  Block &mod = *load->getBlock();
  k.gather(buffer, tensor.storage(), run, [&](Val row, Val col) {
    IRMapping known;
    bindWork(known, mod, work);
    bindRow(known, mod, work.row(row));
    bind(known, mod, lw::Kv, begin + col);
    return tensor.run(k, inlineMod(k, mod, load->getOperands(), known));
  });
}

TileMod::TileMod(KernelBuilder &k, Region &mod, const Work &work, Type scores,
                 ArrayRef<StagedLoad> staged)
    : k(k), mod(mod.front()), staged(staged) {
  loosenScoreArithmetic(this->mod);
  hoist(work, scores);
}

bool TileMod::isStaged(Operation *op) const {
  return llvm::any_of(staged, [&](const StagedLoad &entry) { return entry.load == op; });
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
  return k.map(scores.type(), all, [&](Val, Val col, const Vals &elements) {
    IRMapping known = uniform;
    for (auto [value, element] : llvm::zip_first(perRow, elements))
      known.map(value, Value(element));
    bind(known, mod, lw::Kv, bindRest(known, col, ArrayRef(elements).drop_front(perRow.size())));
    return Vals{use(elements.back(), [&](Val score) {
      if (mod.getNumArguments() > lw::Score)
        known.map(mod.getArgument(lw::Score), Value(score));
      return inlineMod(k, mod, known)[0];
    })};
  })[0];
}

Val TileMod::apply(const Val &scores, const Val &begin, const Vals &buffers, Use use) const {
  Vals inputs;
  SmallVector<lw::AuxLoadOp> loads;
  for (auto [entry, buffer] : llvm::zip_equal(staged, buffers))
    if (entry.load->getBlock() == &mod) {
      loads.push_back(entry.load);
      inputs.push_back(k.load(buffer));
    }
  return applyWith(scores, inputs, use,
                   [&](IRMapping &known, const Val &col, ArrayRef<Val> values) {
                     for (auto [load, value] : llvm::zip_first(loads, values))
                       known.map(load.getResult(), Value(AuxTensor(load).widen(value)));
                     return k.fold<arith::AddIOp>(begin, col, arith::IntegerOverflowFlags::nsw);
                   });
}

Val TileMod::applyAt(const Val &scores, const Val &keys, Use use) const {
  return applyWith(scores, {keys}, use, [](IRMapping &, const Val &, ArrayRef<Val> values) {
    return max(values[0], 0);
  });
}

} // namespace lanewise
