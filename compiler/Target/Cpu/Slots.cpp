#include "compiler/Target/Cpu/Slots.h"

#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace lanewise::cpu {
namespace {

SmallVector<Handover> pairTiles(ValueRange from, ValueRange to) {
  SmallVector<Handover> pairs;
  for (auto [source, target] : llvm::zip_equal(from, to))
    if (isTile(source.getType()))
      pairs.push_back({source, target});
  return pairs;
}

/// A loop's results, each with the block argument that one handover also writes.
SmallVector<Handover> twinsOf(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return pairTiles(loop.getRegionIterArgs(), loop.getResults());
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return pairTiles(loop.getAfterArguments(), loop.getResults());
  return {};
}

/// Whether `tile` is in scope and may yet be read, after `op` in `block`, or at its start if null.
bool isLiveAfter(Value tile, Block *block, Operation *op) {
  Block *home = tile.getParentBlock();
  bool used = false;
  while (true) {
    used |= llvm::any_of(tile.getUsers(), [&](Operation *user) {
      Operation *here = block->findAncestorOpInBlock(*user);
      return here != nullptr && (op == nullptr || op->isBeforeInBlock(here));
    });
    if (block == home)
      break;
    op = block->getParentOp();
    block = op->getBlock();
    if (block == nullptr || op->hasTrait<OpTrait::IsIsolatedFromAbove>())
      return false;
    if (isa<scf::ForOp, scf::WhileOp>(op))
      used |= llvm::any_of(tile.getUsers(),
                           [&](Operation *user) { return op->isProperAncestor(user); });
  }
  Operation *maker = tile.getDefiningOp();
  return used && (maker == nullptr || (op != nullptr && maker->isBeforeInBlock(op)));
}

/// Whether writing `written` to the slot of `other` would lose something.
bool overwrites(Value written, Value other) {
  Operation *maker = written.getDefiningOp();
  if (maker == other.getDefiningOp() && written.getParentBlock() == other.getParentBlock())
    return true;
  if (auto matmul = dyn_cast_or_null<tile::MatmulOp>(maker); matmul && matmul.getLhs() == other)
    return true;
  auto reduce = dyn_cast_or_null<tile::ReduceOp>(maker);
  if (isa_and_present<tile::TransposeOp>(maker) ||
      (reduce && reduce.getAlong() == tile::Along::Diagonals))
    if (maker->getOperand(0) == other)
      return true;
  return isLiveAfter(other, written.getParentBlock(), maker);
}

class Slots {
public:
  void add(Value tile) {
    slotOf[tile] = tile;
    members[tile] = {tile};
  }

  void join(Value a, Value b) {
    const Value kept = slotOf[a];
    for (const Value tile : std::exchange(members[slotOf[b]], {})) {
      slotOf[tile] = kept;
      members[kept].push_back(tile);
    }
  }

  bool joinIfFree(Value a, Value b) {
    if (slotOf[a] == slotOf[b])
      return true;
    if (a.getType() != b.getType())
      return false;
    for (const Value x : members[slotOf[a]])
      for (const Value y : members[slotOf[b]])
        if (overwrites(x, y) || overwrites(y, x))
          return false;
    join(a, b);
    return true;
  }

  /// Puts each slot into the first earlier one that has room, to keep scratch small.
  void pack() {
    SmallVector<Value> kept;
    for (auto &entry : members)
      if (!entry.second.empty() &&
          llvm::none_of(kept, [&](Value slot) { return joinIfFree(slot, entry.first); }))
        kept.push_back(entry.first);
  }

  DenseMap<Value, Value> take() { return std::move(slotOf); }

private:
  DenseMap<Value, Value> slotOf;
  llvm::MapVector<Value, SmallVector<Value>> members;
};

} // namespace

SmallVector<Handover> handoversAt(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return pairTiles(loop.getInitArgs(), loop.getRegionIterArgs());
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return pairTiles(loop.getInits(), loop.getBeforeArguments());
  if (auto condition = dyn_cast<scf::ConditionOp>(op))
    return pairTiles(condition.getArgs(), op->getParentOp()->getResults());
  if (!isa<scf::YieldOp>(op))
    return {};
  if (auto loop = dyn_cast<scf::WhileOp>(op->getParentOp()))
    return pairTiles(op->getOperands(), loop.getBeforeArguments());
  return pairTiles(op->getOperands(), op->getParentOp()->getResults());
}

DenseMap<Value, Value> assignSlots(Operation *kernel) {
  Slots slots;
  auto addTiles = [&](ValueRange values) {
    for (const Value value : values)
      if (isTile(value.getType()))
        slots.add(value);
  };
  kernel->walk([&](Block *block) {
    addTiles(block->getArguments());
    for (Operation &op : *block)
      addTiles(op.getResults());
  });
  kernel->walk([&](Operation *op) {
    for (auto [argument, result] : twinsOf(op))
      slots.join(argument, result);
  });
  // Inner handovers come first in this walk, and they run most often.
  kernel->walk([&](Operation *op) {
    for (auto [from, to] : handoversAt(op))
      slots.joinIfFree(from, to);
  });
  slots.pack();
  return slots.take();
}

} // namespace lanewise::cpu
