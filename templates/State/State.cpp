#include "templates/State/State.h"

#include "dialects/Tile/Launch.h"
#include "templates/State/Simple.h"
#include "templates/State/Tma.h"

using namespace mlir;

namespace lanewise {

void buildStateUpdate(ModuleOp variant, lw::StateUpdateOp op, const StateSchedule &schedule,
                      const Target &target) {
  if (schedule.algorithm == lw::Algorithm::Simple)
    buildSimpleUpdate(variant, op, schedule, target);
  else
    buildTmaUpdate(variant, op, schedule, target);

  Formula guard = schedule.promises.guard(op);
  if (schedule.suits != "1")
    guard += " && " + schedule.suits;
  Builder b(variant);
  variant->setAttr(tile::launch::guard, b.getStringAttr(guard));
  variant->setAttr(tile::launch::workspace, b.getStringAttr("0"));
  variant->setAttr(tile::launch::schedule, b.getStringAttr(schedule.describe()));
}

} // namespace lanewise
