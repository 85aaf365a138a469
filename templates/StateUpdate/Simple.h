#pragma once

#include "templates/Kit/Target.h"
#include "templates/StateUpdate/Schedule.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// Appends to `variant` the kernel whose threads load and store the state themselves.
void buildSimpleUpdate(mlir::ModuleOp variant, lw::StateUpdateOp op, const StateSchedule &schedule,
                       const Target &target);

} // namespace lanewise
