#pragma once

#include "templates/SparseMla/Schedule.h"
#include "templates/Kit/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// Fills `variant` with the kernels of `op`: the plan, the attention, and the merge.
void buildSparseMla(mlir::ModuleOp variant, lw::SparseMlaOp op, const MlaSchedule &schedule,
                    const Target &target);

void buildSparseMlaPlan(mlir::ModuleOp variant, lw::SparseMlaPlanOp op, const Target &target);

} // namespace lanewise
