#include "compiler/Schedule/Passes.h"
#include "dialects/Tile/Tile.h"
#include "templates/Append/Kernel.h"
#include "templates/Attention/Kernel.h"
#include "templates/Merge/Op.h"
#include "templates/SparseMla/Kernel.h"
#include "templates/State/State.h"

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_APPLYTEMPLATES
#include "compiler/Schedule/Passes.h.inc"

namespace {

struct ApplyTemplates : impl::ApplyTemplatesBase<ApplyTemplates> {
  using ApplyTemplatesBase::ApplyTemplatesBase;

  void runOnOperation() override {
    if (failed(apply(getOperation())))
      signalPassFailure();
  }

  LogicalResult apply(ModuleOp module) const {
    const Target *facts = findTarget(target.getValue());
    if (!facts)
      return emitError(module.getLoc(), "unknown target '") << target.getValue() << "'";

    const auto sources = llvm::to_vector(llvm::make_pointer_range(*module.getBody()));
    SmallVector<OwningOpRef<ModuleOp>> variants;
    auto addVariant = [&](Operation *op, StringRef name) {
      return *variants.emplace_back(ModuleOp::create(op->getLoc(), name));
    };
    for (const lw::AppendOp op : module.getOps<lw::AppendOp>())
      buildAppend(addVariant(op, "append"), op, *facts);
    for (const lw::MergeOp op : module.getOps<lw::MergeOp>())
      buildMerge(addVariant(op, "merge"), op, *facts);
    for (lw::AttentionOp op : module.getOps<lw::AttentionOp>()) {
      auto schedules = op->getAttrOfType<ArrayAttr>(TileSchedule::attribute);
      if (!schedules || op.getMask().empty() != op.getBounds().empty())
        return op.emitOpError("needs -lw-mask-bounds and -lw-schedule first");
      for (const DictionaryAttr attr : schedules.getAsRange<DictionaryAttr>()) {
        const TileSchedule schedule = TileSchedule::from(attr);
        buildAttention(addVariant(op, schedule.name), op, schedule, *facts);
      }
    }
    for (const lw::SparseMlaPlanOp op : module.getOps<lw::SparseMlaPlanOp>())
      buildSparseMlaPlan(addVariant(op, "plan"), op, *facts);
    for (lw::SparseMlaOp op : module.getOps<lw::SparseMlaOp>()) {
      auto schedules = op->getAttrOfType<ArrayAttr>(MlaSchedule::attribute);
      if (!schedules)
        return op.emitOpError("needs -lw-schedule first");
      buildSparseMla(addVariant(op, "mla"), op,
                     MlaSchedule::from(cast<DictionaryAttr>(schedules[0])), *facts);
    }
    for (lw::StateUpdateOp op : module.getOps<lw::StateUpdateOp>()) {
      auto schedules = op->getAttrOfType<ArrayAttr>(StateSchedule::attribute);
      if (!schedules)
        return op.emitOpError("needs -lw-schedule first");
      for (const DictionaryAttr attr : schedules.getAsRange<DictionaryAttr>()) {
        const StateSchedule schedule = StateSchedule::from(attr);
        buildStateUpdate(addVariant(op, schedule.name), op, schedule, *facts);
      }
    }
    for (Operation *source : sources)
      source->erase();
    for (OwningOpRef<ModuleOp> &variant : variants)
      module.push_back(variant.release());
    return success();
  }
};

} // namespace
} // namespace lanewise
