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
  tile::launch::setOnVariant(variant, guard, "0", schedule.describe());
}

} // namespace lanewise
