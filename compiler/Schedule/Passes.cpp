#include "compiler/Schedule/Passes.h"

#include "dialects/Tile/Tile.h"
#include "templates/Kit/Schedules/Scheduler.h"

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_SCHEDULE
#define GEN_PASS_DEF_APPLYTEMPLATES
#include "compiler/Schedule/Passes.h.inc"

namespace {

const Target *targetOf(ModuleOp module, const std::string &name) {
  const Target *target = findTarget(name);
  if (!target)
    emitError(module.getLoc(), "unknown target '") << name << "'";
  return target;
}

struct Schedule : impl::ScheduleBase<Schedule> {
  using ScheduleBase::ScheduleBase;

  void runOnOperation() override {
    const Target *facts = targetOf(getOperation(), target);
    if (!facts)
      return signalPassFailure();
    Builder b(&getContext());
    for (lw::Launched op : getOperation().getOps<lw::Launched>()) {
      Scheduler scheduler(op, *facts, overrides);
      if (failed(op.schedule(scheduler)))
        return signalPassFailure();
      if (scheduler.variants.empty() && !overrides.empty()) {
        emitError(op.getLoc(), "schedule: this op has none, so it cannot take '")
            << overrides[0] << "'";
        return signalPassFailure();
      }
      if (scheduler.variants.empty())
        scheduler.variants.push_back(
            b.getDictionaryAttr({{"name", b.getStringAttr(op->getName().stripDialect())}}));
      op->setAttr(scheduleAttr, b.getArrayAttr(scheduler.variants));
    }
  }
};

struct ApplyTemplates : impl::ApplyTemplatesBase<ApplyTemplates> {
  using ApplyTemplatesBase::ApplyTemplatesBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const Target *facts = targetOf(module, target);
    if (!facts)
      return signalPassFailure();
    const auto sources = llvm::to_vector(llvm::make_pointer_range(*module.getBody()));
    SmallVector<OwningOpRef<ModuleOp>> variants;
    for (lw::Launched op : module.getOps<lw::Launched>()) {
      const auto schedules = op->getAttrOfType<ArrayAttr>(scheduleAttr);
      auto masked = dyn_cast<lw::Attends>(*op);
      if (!schedules || (masked && masked.getMask().empty() != masked.getBounds().empty())) {
        op.emitOpError("needs ") << (masked ? "-lw-mask-bounds and " : "") << "-lw-schedule first";
        return signalPassFailure();
      }
      for (const DictionaryAttr schedule : schedules.getAsRange<DictionaryAttr>()) {
        variants.push_back(
            ModuleOp::create(op.getLoc(), schedule.getAs<StringAttr>("name").strref()));
        op.buildVariant(*variants.back(), schedule, *facts);
      }
    }
    for (Operation *source : sources)
      source->erase();
    for (OwningOpRef<ModuleOp> &variant : variants)
      module.push_back(variant.release());
  }
};

} // namespace
} // namespace lanewise
