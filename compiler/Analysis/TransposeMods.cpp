#include "compiler/Analysis/Mods.h"
#include "compiler/Analysis/Passes.h"
#include "dialects/Lw/Masks.h"

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_TRANSPOSEMODS
#include "compiler/Analysis/Passes.h.inc"

namespace {

void swapUses(Value first, Value second) {
  const auto uses = llvm::to_vector(llvm::make_pointer_range(first.getUses()));
  second.replaceAllUsesWith(first);
  for (OpOperand *use : uses)
    use->set(second);
}

struct TransposeMods : impl::TransposeModsBase<TransposeMods> {
  void runOnOperation() override {
    for (const lw::Backward op : getOperation().getOps<lw::Backward>()) {
      if (!isa<lw::Attends>(*op))
        continue;
      for (const Mod &mod : modsOf(op))
        if (mod.form && !mod.region->empty())
          for (const auto &[ofQueries, ofKeys] :
               {std::pair{lw::Q, lw::Kv}, {lw::QLen, lw::KvLen}, {lw::QStart, lw::KvStart}})
            swapUses(mod.region->getArgument(ofQueries), mod.region->getArgument(ofKeys));
      op->setAttr(lw::transposedAttr, UnitAttr::get(&getContext()));
    }
  }
};

} // namespace
} // namespace lanewise
