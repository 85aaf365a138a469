#include "compiler/Analysis/Mods.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace lanewise {

SmallVector<Mod> modsOf(Operation *root) {
  SmallVector<Mod> mods;
  root->walk([&](lw::Launched op) {
    if (const lw::OpMods *own = op.getMods())
      for (const auto &[index, region] : llvm::enumerate(op->getRegions()))
        mods.push_back({&region, own, index < own->forms.size() ? &own->forms[index] : nullptr});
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
