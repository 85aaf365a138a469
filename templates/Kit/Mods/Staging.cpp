#include "templates/Kit/Mods/Staging.h"

#include "templates/Kit/Mods/AuxTensor.h"
#include "templates/Kit/Mods/Forms.h"
#include "templates/Kit/Mods/Inline.h"
#include "templates/Kit/Mods/TileMod.h"
#include "templates/Kit/Mods/Variation.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace lanewise {
namespace {

using Route = StagedValue::Route;

/// In one mod. Each takes a consumer about half as many registers as the scores do.
constexpr size_t mostLines = 2;

/// The largest parts of `mod` that are a line of loaded values, or a diagonal that is costly.
SmallVector<StagedValue> linesOf(Block &mod, bool packsHeads, ArrayRef<Value> tiles) {
  Variations known = variationsIn(mod, packsHeads, tiles);
  // From the result back, so that a line's own parts are not taken too.
  SmallVector<StagedValue> lines;
  DenseSet<Value> needed(llvm::from_range, mod.getTerminator()->getOperands());
  for (Operation &op : llvm::reverse(mod.without_terminator())) {
    const Value value = op.getResult(0);
    if (!needed.contains(value))
      continue;
    const Variation how = known[value];
    const auto isFixed = [&](Value part) { return known[part].isFixed(); };
    if (how.byColumn != how.byDiagonal && lines.size() < mostLines &&
        (how.loads ||
         (how.byDiagonal && !value.getType().isInteger(1) && isCostly(value, isFixed))))
      lines.push_back({value, how.byColumn ? Route::Columns : Route::Diagonals});
    else
      needed.insert_range(op.getOperands());
  }
  return lines;
}

/// Into or out of a line's storage, where a double is its bits.
Val recast(const Val &value, Type type) {
  return type.isF64() || value.type().isF64() ? value.as(type) : value.to(type);
}

lw::AuxLoadOp loadOf(Value value) { return value.getDefiningOp<lw::AuxLoadOp>(); }

} // namespace

tile::Coord StagedValue::shape(const TileSchedule &schedule) const {
  if (isTile())
    return AuxTensor(loadOf(value)).isTransposed() ? tile::Coord{schedule.cols, schedule.rows}
                                                   : tile::Coord{schedule.rows, schedule.cols};
  return {schedule.cols + (route == Route::Diagonals ? schedule.rows : 0), 1};
}

bool StagedValue::isOfMask() const {
  return value.getDefiningOp()->getBlock()->getNumArguments() <= lw::Score;
}

Type StagedValue::storage() const {
  if (isTile())
    return AuxTensor(loadOf(value)).storage();
  if (value.getType().isF64())
    return IntegerType::get(value.getContext(), 64);
  return tile::bytesOf(value.getType()) < 4 ? IntegerType::get(value.getContext(), 32)
                                            : value.getType();
}

void StagedValue::fill(KernelBuilder &k, const TileSchedule &schedule, const Val &buffer,
                       const Work &work, const Val &begin, const Ring *ring,
                       const Formula &queries) const {
  Block &mod = *value.getDefiningOp()->getBlock();
  auto at = [&](ValueRange wanted, const Val &row, const Val &col) {
    IRMapping known = namesAt(mod, work, work.row(row), begin + col);
    return inlineMod(k, mod, wanted, known);
  };
  if (route == Route::Tma)
    return AuxTensor(loadOf(value))
        .tmaLoad(k, *ring, buffer, at(loadOf(value)->getOperands(), k.i32(0), k.i32(0)), queries);
  if (route == Route::Runs) {
    const AuxTensor tensor(loadOf(value));
    const ValueRange indices = loadOf(value)->getOperands();
    auto plain = [&](Val row, Val col) {
      const Val first = tensor.address(k, at(indices, row, k.i32(0)));
      return Access{first + (col * tile::bytesOf(storage())).u64(), k.flag(true)};
    };
    auto clamped = [&](Val row, Val col) { return tensor.run(k, at(indices, row, col)); };
    // Most tiles lie inside the last axis, and then a run's address needs no clamp of its own.
    const Val inside = isName(indices.back(), lw::Kv)
                           ? !tensor.run(k, at(indices, k.i32(0), k.i32(schedule.cols - 1))).repeat
                           : k.flag(false);
    k.when(
        inside, [&] { k.gather(buffer, storage(), run, plain); },
        [&] { k.gather(buffer, storage(), run, clamped); });
    return;
  }
  // A diagonal is evaluated where it enters the tile, so every name keeps to its range.
  k.tabulate(buffer, [&](const Val &index) {
    const Val gap = index - (route == Route::Diagonals ? schedule.rows - 1 : 0);
    return recast(at(value, max(-gap, 0), clamp(gap, 0, schedule.cols - 1))[0], storage());
  });
}

Val StagedValue::read(KernelBuilder &k, const Val &buffer, Type scores) const {
  if (isTile())
    return AuxTensor(loadOf(value)).isTransposed() ? k.loadTransposed(buffer, scores)
                                                   : k.load(buffer);
  return k.wrap(k.make<tile::SpreadOp>(cast<RankedTensorType>(scores).clone(storage()), buffer,
                                       route == Route::Diagonals));
}

Val StagedValue::widen(const Val &stored) const {
  return isTile() ? AuxTensor(loadOf(value)).widen(stored) : recast(stored, value.getType());
}

SmallVector<StagedValue> stagedValues(lw::Attends op, const TileSchedule &schedule) {
  const SmallVector<lw::AuxLoadOp> loads = auxLoadsOf(op);
  SmallVector<StagedValue> staged;
  SmallVector<Value> tiles;
  for (const int index : schedule.staged) {
    lw::AuxLoadOp load = loads[index];
    staged.push_back({load.getResult(), schedule.auxByTma ? Route::Tma : Route::Runs,
                      stagedRun(load, /*guarded=*/true)});
    tiles.push_back(load.getResult());
  }
  for (Region *mod : {&op.getMask(), &op.getScore()})
    if (schedule.staging && schedule.loaders > 0 && !mod->empty() &&
        !(schedule.listed && mod == &op.getMask()))
      staged.append(linesOf(mod->front(), schedule.planned(), tiles));
  return staged;
}

} // namespace lanewise
