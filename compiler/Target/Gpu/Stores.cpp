// Writes or adds a tile of any layout to global memory.
#include "compiler/Target/Gpu/Lowering.h"
#include "compiler/Target/Gpu/Unroller.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace lanewise {

void GpuLowering::forEachRun(tile::StoreOp op, int run, bool everyLane, Write write) {
  const tile::Layout &layout = layoutOf(op.getInput());
  const auto [row, col] = originOf(layout);
  const int bytes = tile::bytesOf(op.getElement());
  const int cols = static_cast<int>(op.getCols());
  const int lastOrigin = layout.ofThread(threads - 1).col;
  // A shuffle keeps each tensor's address plus this from being hoisted, and spilled.
  const Val own = op.getAdd() && !op.scatters() ? fromLane(col, thread % target.lanes) : col;
  e.when(everyLane ? e.flag(true) : isOwner(layout), [&] {
    Unroller unroller(e, op.getBody(), outer);
    llvm::MapVector<Value, SmallVector<std::pair<Val, ArrayRef<Val>>>> byCondition;
    for (int value = 0; value < layout.valueCount(); value += run) {
      const tile::Coord at = layout.ofValue(value);
      if (at.col >= cols)
        continue;
      SmallVector<Unroller::Term> indices = {{row + at.row, true, false}};
      if (op.scatters())
        indices.push_back({col + at.col, false, true});
      if (op.getPlaces())
        indices.push_back({partsOf(op.getPlaces())[value], true, true});
      const Vals where = unroller.build(at, indices);
      const Val valid = lastOrigin + at.col < cols ? where[1] : where[1] & (col < cols - at.col);
      const Val address =
          op.scatters() ? where[0] : where[0] + (own * bytes).u64() + at.col * bytes;
      const ArrayRef<Val> elements = ArrayRef(partsOf(op.getInput())).slice(value, run);
      if (everyLane)
        write(address, select(valid & isOwner(layout), elements[0], 0.0));
      else
        byCondition[valid].emplace_back(address, elements);
    }
    for (const auto &[valid, runs] : byCondition)
      e.when(e.wrap(valid), [&] {
        for (const auto &[address, elements] : runs)
          write(address, elements);
      });
  });
}

void GpuLowering::storeEach(tile::StoreOp op) {
  const int adjacent = layoutOf(op.getInput()).runAlong(tile::Axis::Col);
  const int run = !op.scatters() && adjacent % 4 == 0 && op.getCols() % 4 == 0 ? 4 : 1;
  forEachRun(op, run, /*everyLane=*/false, [&](const Val &address, ArrayRef<Val> x) {
    if (op.getElement().isF32())
      return store(address, x);
    const Vals words = pack(x, op.getElement());
    store(address, run > 1 ? words : Vals{words[0].to(e.getI16Type())});
  });
}

/// Additions to one address queue up in the cache. A line of sums often has a whole warp's there.
void GpuLowering::addEach(tile::StoreOp op, int widest, Write add) {
  const tile::Layout &layout = layoutOf(op.getInput());
  if (op.getDense())
    return forEachRun(op, 1, /*everyLane=*/false, add);
  if (!op.scatters())
    return forEachRun(
        op, std::gcd(widest, std::gcd<int, int>(layout.runAlong(tile::Axis::Col), op.getCols())),
        /*everyLane=*/false, add);
  const bool isLine = layout.shape().col == 1;
  forEachRun(op, 1, isLine, [&](const Val &address, ArrayRef<Val> x) {
    Var sum = x[0].to(op.getElement());
    e.when(isLine ? !inAnyLane(address != uniform(address)) : e.flag(false), [&] {
      for (int bit = 1; bit < target.lanes; bit *= 2)
        sum = sum + fromLane(sum, thread % target.lanes ^ bit);
      sum = select(thread % target.lanes == 0, sum, 0);
    });
    e.when(sum != 0, [&] { add(address, Val(sum)); });
  });
}

} // namespace lanewise
