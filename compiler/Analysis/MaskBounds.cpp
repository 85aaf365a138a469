#include "compiler/Analysis/Intervals.h"
#include "compiler/Analysis/Mods.h"
#include "compiler/Analysis/Passes.h"

#include "mlir/IR/BuiltinOps.h"

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_MASKBOUNDS
#include "compiler/Analysis/Passes.h.inc"

namespace {

void buildBounds(const Mod &mod, Region &bounds) {
  Block &mask = mod.region->front();
  Block &block = bounds.emplaceBlock();
  IntervalBuilder intervals(mask, block);
  for (BlockArgument name : mask.getArguments()) {
    const Value lo = block.addArgument(name.getType(), name.getLoc());
    const Value hi = block.addArgument(name.getType(), name.getLoc());
    // A tile lies within one batch row.
    intervals.bind(name, {lo, mod.axesOf(name) == BatchAxis ? lo : hi});
  }
  for (Operation &op : mask.without_terminator())
    intervals.visit(&op);
  Operation *yield = mask.getTerminator();
  const Interval keep = intervals[yield->getOperand(0)];
  OpBuilder builder = OpBuilder::atBlockEnd(&block);
  lw::YieldOp::create(builder, yield->getLoc(), ValueRange{keep.hi, keep.lo});
}

struct MaskBounds : impl::MaskBoundsBase<MaskBounds> {
  void runOnOperation() override {
    for (const Mod &mod : modsOf(getOperation())) {
      auto op = dyn_cast<lw::AttentionOp>(mod.region->getParentOp());
      if (!op || mod.role != Mod::Role::Mask)
        continue;
      op.getBounds().dropAllReferences();
      op.getBounds().getBlocks().clear();
      if (mod.region->empty())
        continue;
      // Folding first shows the rules such constants as `-2.0`.
      simplifyMods(op);
      buildBounds(mod, op.getBounds());
      simplifyMods(op);
    }
  }
};

} // namespace
} // namespace lanewise
