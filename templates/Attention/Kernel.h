#pragma once

#include "templates/Kit/Schedules/TileSchedule.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// Fills `variant` with the kernels that compute `op`, and sets its guard.
void buildAttention(mlir::ModuleOp variant, lw::AttentionOp op, const TileSchedule &schedule,
                    const Target &target);

} // namespace lanewise
