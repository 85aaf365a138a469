#pragma once

#include "templates/StateUpdate/Schedule.h"
#include "templates/Kit/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// Fills `variant` with the kernel of one schedule, and the guard that says when it applies.
void buildStateUpdate(mlir::ModuleOp variant, lw::StateUpdateOp op, const StateSchedule &schedule,
                      const Target &target);

} // namespace lanewise
