#include "dialects/Tile/Launch.h"
#include "templates/StateUpdate/Simple.h"
#include "templates/StateUpdate/Slots.h"
#include "templates/StateUpdate/Tma.h"

using namespace mlir;

namespace lanewise {

void lw::StateUpdateOp::buildVariant(ModuleOp variant, DictionaryAttr schedule,
                                     const Target &target) {
  const StateUpdateOp op = *this;
  const auto chosen = scheduleFrom<StateSchedule>(schedule);
  if (chosen.algorithm == lw::Algorithm::Simple)
    buildSimpleUpdate(variant, op, chosen, target);
  else
    buildTmaUpdate(variant, op, chosen, target);

  const Formula checked = "(cu_seqlens.given || num_accepted_tokens.given || "
                          "intermediate_states_buffer.given) * " +
                          requestCount();
  ContentCheck::addKernel(variant, target, checked, [&](ContentCheck &check, const Val &row) {
    Request(check.k, op, chosen.promises, row).requireSound(check);
  });

  tile::launch::setOnVariant(variant, chosen.guard.formula(), "0", chosen.describe());
}

} // namespace lanewise
