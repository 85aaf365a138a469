#include "compiler/Schedule/AttentionRules.h"
#include "compiler/Schedule/Passes.h"

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_SCHEDULE
#include "compiler/Schedule/Passes.h.inc"

namespace {

struct Schedule : impl::ScheduleBase<Schedule> {
  using ScheduleBase::ScheduleBase;

  void runOnOperation() override {
    if (failed(schedule(getOperation())))
      signalPassFailure();
  }

  LogicalResult parseOverrides(Location loc, Overrides &forced) const {
    const auto names = llvm::make_first_range(AttentionSchedule::fields());
    for (const std::string &entry : overrides) {
      const auto [name, value] = StringRef(entry).split('=');
      StringRef field = name;
      field.consume_front(decodePrefix);
      if (!llvm::is_contained(names, field))
        return emitError(loc, "schedule: unknown name '")
               << name << "'; the names are " << llvm::join(names, ", ") << ", and each after "
               << decodePrefix;
      uint16_t number = 0;
      if (value.getAsInteger(10, number))
        return emitError(loc, "schedule: ") << name << " cannot be '" << value << "'";
      forced[name.str()] = number;
    }
    return success();
  }

  LogicalResult schedule(ModuleOp module) const {
    const Target *facts = findTarget(target.getValue());
    if (!facts)
      return emitError(module.getLoc(), "unknown target '") << target.getValue() << "'";
    Overrides forced;
    if (failed(parseOverrides(module.getLoc(), forced)))
      return failure();

    Builder b(module);
    for (const lw::AttentionOp op : module.getOps<lw::AttentionOp>()) {
      const auto variants = scheduleAttention(op, *facts, forced);
      if (failed(variants))
        return failure();
      op->setAttr(AttentionSchedule::attribute,
                  b.getArrayAttr(llvm::map_to_vector(*variants, [&](const auto &variant) {
                    return Attribute(variant.toAttribute(b));
                  })));
    }
    return success();
  }
};

} // namespace
} // namespace lanewise
