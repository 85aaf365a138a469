#pragma once

#include "templates/Attention/Schedule.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// Fills `variant` with the kernels that compute `op`, and sets its guard.
void buildAttention(mlir::ModuleOp variant, lw::AttentionOp op, const AttentionSchedule &schedule,
                    const Target &target);

} // namespace lanewise
