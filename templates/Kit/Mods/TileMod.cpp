#include "templates/Kit/Mods/TileMod.h"

#include "templates/Kit/Mods/Forms.h"
#include "templates/Kit/Mods/Inline.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

using namespace mlir;

namespace lanewise {
namespace {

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

/// Arithmetic on the score, which is rounded already, may fuse, use reciprocals, join its
/// factors and take a GPU's own tanh. The rest stays exact, since `floor(kv / 3)` can tell.
void loosenScoreArithmetic(Block &mod) {
  using enum arith::FastMathFlags;
  for (Operation *op : opsOn(mod, lw::Score))
    if (const bool scales = isa<arith::MulFOp, arith::DivFOp>(op);
        scales || isa<arith::AddFOp, arith::SubFOp>(op))
      op->setAttr("fastmath",
                  arith::FastMathFlagsAttr::get(
                      op->getContext(), scales ? contract | arcp | reassoc | nsz : contract));
    else if (auto tanh = dyn_cast<math::TanhOp>(op); tanh && tanh.getType().isF32())
      tanh.setFastmath(afn);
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
    : k(k), mod(mod.front()), type(scores), staged(staged) {
  loosenScoreArithmetic(this->mod);
  hoist(work);
  if (k.target.lanes > 1 && !k.swapsOperands)
    findColumns();
}

bool TileMod::biasesByPosition() const {
  return llvm::any_of(mod.getOps<arith::SIToFPOp>(), [&](arith::SIToFPOp op) {
    return levelOf(op) == Level::Score && !op.getIn().getDefiningOp<lw::AuxLoadOp>();
  });
}

bool TileMod::isStaged(Operation *op) const {
  return llvm::any_of(staged,
                      [&](const StagedValue &entry) { return entry.value.getDefiningOp() == op; });
}

void TileMod::hoist(const Work &work) {
  levels = {{mod.getArgument(lw::Q), Level::Row}, {mod.getArgument(lw::Kv), Level::Score}};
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
    rowTiles = k.map(k.perRow(type), {}, [&](Val row, Val, const Vals &) {
      IRMapping known = uniform;
      bindRow(known, mod, work.row(row));
      return inlineMod(k, mod, perRow, known);
    });
}

/// From the result back, so that only the largest such values are taken.
void TileMod::findColumns() {
  const auto isFixed = [&](Value value) { return levelOf(value) == Level::Work; };
  DenseSet<Value> ofKey = {mod.getArgument(lw::Kv)};
  for (Operation &op : mod.without_terminator())
    if (!isFixed(op.getResult(0)) && !isStaged(&op) &&
        llvm::all_of(op.getOperands(), [&](Value x) { return isFixed(x) || ofKey.contains(x); }))
      ofKey.insert(op.getResult(0));
  DenseSet<Value> needed(llvm::from_range, mod.getTerminator()->getOperands());
  for (Operation &op : llvm::reverse(mod.without_terminator())) {
    const Value value = op.getResult(0);
    if (!needed.contains(value) || isStaged(&op))
      continue;
    if (ofKey.contains(value) && !isa<arith::ExtSIOp>(op) && isCostly(value, isFixed))
      perColumn.push_back(value);
    else
      needed.insert_range(op.getOperands());
  }
}

Vals TileMod::columnsFrom(const Val &begin) const {
  if (perColumn.empty())
    return {};
  using tile::Axis;
  const int cols = tile::shapeOf(type).col, across = std::gcd(cols, k.target.lanes);
  const int copies = tile::encodingOf(type).getLayout().threadCount() / across;
  const tile::Layout dealt{.threads = {{across, Axis::Col, 1}, {copies, Axis::Row, 0}},
                           .values = {{cols / across, Axis::Col, across}}};
  const Type line = RankedTensorType::get({1, cols}, k.getF32Type(),
                                          tile::LayoutAttr::get(k.getContext(), dealt));
  const Vals own = k.map(line, {}, [&](Val, Val col, const Vals &) {
    IRMapping known = uniform;
    bindKey(known, begin, col);
    return inlineMod(k, mod, perColumn, known);
  });
  return llvm::map_to_vector<4>(own,
                                [&](const Val &x) { return k.convertLayout(x, k.perCol(type)); });
}

Vals TileMod::map(Type shape, ArrayRef<Val> inputs, Body body) const {
  Vals all = rowTiles;
  llvm::append_range(all, inputs);
  return k.map(shape, all, [&](Val, Val col, const Vals &elements) {
    IRMapping known = uniform;
    for (auto [value, element] : llvm::zip_first(perRow, elements))
      known.map(value, Value(element));
    return body(known, col, ArrayRef(elements).drop_front(perRow.size()));
  });
}

void TileMod::bindKey(IRMapping &known, const Val &begin, const Val &col) const {
  bind(known, mod, lw::Kv, k.fold<arith::AddIOp>(begin, col, arith::IntegerOverflowFlags::nsw));
}

TileMod::Keys TileMod::keysFrom(const Val &begin, const Vals &buffers) const {
  Keys keys{.begin = begin, .columns = columnsFrom(begin)};
  for (auto [index, entry] : llvm::enumerate(staged))
    if (entry.value.getDefiningOp()->getBlock() == &mod)
      keys.staged.emplace_back(entry, entry.read(k, buffers[index], type));
  return keys;
}

Val TileMod::mapAt(const Keys &keys, ArrayRef<Val> inputs,
                   function_ref<Val(IRMapping &, const Val &, ArrayRef<Val>)> body) const {
  return mapAllAt(keys, inputs, [&](IRMapping &known, const Val &col, ArrayRef<Val> x) {
    return Vals{body(known, col, x)};
  })[0];
}

Vals TileMod::mapAllAt(const Keys &keys, ArrayRef<Val> inputs, Body body) const {
  Vals all(inputs);
  llvm::append_range(all, llvm::make_second_range(keys.staged));
  llvm::append_range(all, keys.columns);
  return map(type, all, [&](IRMapping &known, const Val &col, ArrayRef<Val> elements) {
    bindKey(known, keys.begin, col);
    for (auto [entry, element] :
         llvm::zip_first(llvm::make_first_range(keys.staged), elements.drop_front(inputs.size())))
      known.map(entry.value, Value(entry.widen(element)));
    for (auto [value, element] : llvm::zip_equal(perColumn, elements.take_back(perColumn.size())))
      known.map(value, Value(element));
    return body(known, col, elements.take_front(inputs.size()));
  });
}

Val TileMod::result(IRMapping &known) const { return inlineMod(k, mod, known)[0]; }

Val TileMod::applyAt(const Val &scores, const Val &keys, function_ref<Val(Val)> scale) const {
  return map(type, {scores, keys}, [&](IRMapping &known, const Val &, ArrayRef<Val> elements) {
    bind(known, mod, lw::Kv, max(elements[1], 0));
    known.map(mod.getArgument(lw::Score), Value(scale(elements[0])));
    return inlineMod(k, mod, known);
  })[0];
}

} // namespace lanewise
