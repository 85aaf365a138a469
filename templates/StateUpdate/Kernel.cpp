#include "dialects/Tile/Launch.h"
#include "templates/StateUpdate/Simple.h"
#include "templates/StateUpdate/Slots.h"
#include "templates/StateUpdate/Tma.h"

using namespace mlir;

namespace lanewise {

void lw::StateUpdateOp::buildVariant(ModuleOp variant, DictionaryAttr chosen,
                                     const Target &target) {
  const StateUpdateOp op = *this;
  const auto schedule = scheduleFrom<StateSchedule>(chosen);
  if (schedule.algorithm == lw::Algorithm::Simple)
    buildSimpleUpdate(variant, op, schedule, target);
  else
    buildTmaUpdate(variant, op, schedule, target);

  const Formula checked = "(cu_seqlens.given || num_accepted_tokens.given || "
                          "intermediate_states_buffer.given) * " +
                          requestCount();
  ContentCheck::addKernel(variant, target, checked, [&](ContentCheck &check, const Val &row) {
    Request(check.k, op, schedule.promises, row).requireSound(check);
  });

  tile::launch::setOnVariant(variant, schedule.guard.formula(), "0", schedule.describe());
}

} // namespace lanewise
