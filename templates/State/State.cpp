#include "templates/State/State.h"

#include "dialects/Tile/Launch.h"
#include "templates/StateUpdate/Simple.h"
#include "templates/StateUpdate/Slots.h"
#include "templates/StateUpdate/Tma.h"

using namespace mlir;

namespace lanewise {

void buildStateUpdate(ModuleOp variant, lw::StateUpdateOp op, const StateSchedule &schedule,
                      const Target &target) {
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

  Formula guard = schedule.promises.guard(op);
  if (schedule.suits != "1")
    guard += " && " + schedule.suits;
  tile::launch::setOnVariant(variant, guard, "0", schedule.describe());
}

} // namespace lanewise
