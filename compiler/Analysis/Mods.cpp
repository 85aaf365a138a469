#include "compiler/Analysis/Mods.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace lanewise {

SmallVector<Mod> modsOf(Operation *root) {
  // By lw::ModArg. The lengths and starts belong to a batch row; the score varies with everything.
  static constexpr std::array<Axes, 9> attentionAxes{
      BatchAxis, HeadAxis,  QueryAxis,
      LaneAxis,  BatchAxis, BatchAxis,
      BatchAxis, BatchAxis, BatchAxis | HeadAxis | QueryAxis | LaneAxis};
  SmallVector<Mod> mods;
  root->walk([&](lw::AttentionOp op) {
    mods.push_back({&op.getMask(), Mod::Role::Mask, attentionAxes});
    mods.push_back({&op.getScore(), Mod::Role::Score, attentionAxes});
    mods.push_back({&op.getBounds(), Mod::Role::Bounds, {}});
  });
  return mods;
}

lw::AuxOp tensorOf(lw::AuxLoadOp load) {
  return SymbolTable::lookupNearestSymbolFrom<lw::AuxOp>(load, load.getTensorAttr());
}

void simplifyMods(Operation *op) {
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  IRRewriter rewriter(op->getContext());
  for (bool merged = true; merged;) {
    // Stopping short of a fixed point leaves valid code.
    (void)applyPatternsGreedily(op, FrozenRewritePatternSet(), config);
    DominanceInfo dominance;
    merged = false;
    eliminateCommonSubExpressions(rewriter, dominance, op, &merged);
  }
}

} // namespace lanewise
