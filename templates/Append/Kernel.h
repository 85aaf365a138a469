#pragma once

#include "dialects/Lw/Lw.h"
#include "templates/Kit/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// Fills `variant` with the op's one kernel, which takes every launch.
void buildAppend(mlir::ModuleOp variant, lw::AppendOp op, const Target &target);

} // namespace lanewise
