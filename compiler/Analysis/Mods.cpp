#include "compiler/Analysis/Mods.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace lanewise {

SmallVector<Mod> modsOf(Operation *root) {
  constexpr Axes all = BatchAxis | HeadAxis | QueryAxis | LaneAxis;
  // By lw::ModArg. The lengths and starts belong to a batch row; the score varies with everything.
  static constexpr std::array<Axes, 9> attentionArguments{
      BatchAxis, HeadAxis, QueryAxis, LaneAxis, BatchAxis, BatchAxis, BatchAxis, BatchAxis, all};
  static constexpr std::array<NamedAxis, 4> attentionAxes{
      {{BatchAxis, "b"}, {HeadAxis, "h"}, {QueryAxis, "q"}, {LaneAxis, "kv"}}};
  // By lw::StateArg.
  static constexpr std::array<Axes, 6> stateArguments{BatchAxis, QueryAxis, HeadAxis,
                                                      LaneAxis,  all,       all};
  static constexpr std::array<NamedAxis, 4> stateAxes{
      {{BatchAxis, "b"}, {QueryAxis, "t"}, {HeadAxis, "h"}, {LaneAxis, "d"}}};
  SmallVector<Mod> mods;
  root->walk([&](lw::AttentionOp op) {
    mods.push_back({&op.getMask(), Mod::Role::Mask, attentionArguments, attentionAxes});
    mods.push_back({&op.getScore(), Mod::Role::Score, attentionArguments, attentionAxes});
    mods.push_back({&op.getBounds(), Mod::Role::Bounds, {}, {}});
  });
  root->walk([&](lw::SparseMlaOp op) {
    mods.push_back({&op.getScore(), Mod::Role::Score, attentionArguments, attentionAxes,
                    /*lanesCountUp=*/false});
  });
  root->walk([&](lw::StateUpdateOp op) {
    mods.push_back({&op.getStep(), Mod::Role::Step, stateArguments, stateAxes});
    mods.push_back({&op.getGate(), Mod::Role::Gate, stateArguments, stateAxes});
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
