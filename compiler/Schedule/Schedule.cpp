#include "templates/Attention/Candidates.h"
#include "compiler/Schedule/MlaRules.h"
#include "compiler/Schedule/Passes.h"
#include "templates/StateUpdate/Candidates.h"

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

  LogicalResult parseOverrides(Location loc, ArrayRef<StringRef> names,
                               ArrayRef<StringRef> prefixes, Overrides &forced) const {
    for (const std::string &entry : overrides) {
      const auto [name, value] = StringRef(entry).split('=');
      StringRef field = name;
      for (const StringRef prefix : prefixes)
        if (field.consume_front(prefix))
          break;
      if (!llvm::is_contained(names, field))
        return emitError(loc, "schedule: unknown name '")
               << name << "'; the names are " << llvm::join(names, ", ")
               << (prefixes.empty() ? "" : ", and each after ") << llvm::join(prefixes, " or ");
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
    if (!module.getOps<lw::SparseMlaOp>().empty())
      return annotate<lw::SparseMlaOp, MlaSchedule>(module, *facts, {}, scheduleSparseMla);
    if (module.getOps<lw::StateUpdateOp>().empty())
      return annotate<lw::AttentionOp, TileSchedule>(
          module, *facts, {decodePrefix, narrowPrefix}, scheduleAttention);
    return annotate<lw::StateUpdateOp, StateSchedule>(module, *facts, {smallPrefix},
                                                      scheduleStateUpdate);
  }

  /// Gives each `Op` the variants that `rules` choose.
  template <typename Op, typename Variant>
  LogicalResult annotate(ModuleOp module, const Target &facts, ArrayRef<StringRef> prefixes,
                         auto rules) const {
    Overrides forced;
    const auto names = llvm::to_vector(llvm::make_first_range(Variant::fields()));
    if (failed(parseOverrides(module.getLoc(), names, prefixes, forced)))
      return failure();

    Builder b(module);
    for (const Op op : module.getOps<Op>()) {
      const auto variants = rules(op, facts, forced);
      if (failed(variants))
        return failure();
      op->setAttr(Variant::attribute,
                  b.getArrayAttr(llvm::map_to_vector(*variants, [&](const Variant &variant) {
                    return Attribute(variant.toAttribute(b));
                  })));
    }
    return success();
  }
};

} // namespace
} // namespace lanewise
