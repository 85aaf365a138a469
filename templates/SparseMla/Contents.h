#pragma once

#include "templates/SparseMla/Reach.h"

namespace lanewise {

/// On a synchronous target, adds the kernel that refuses lengths and pages outside the tensors.
void addContentCheck(mlir::ModuleOp variant, const Reach &reach, const Target &target);

} // namespace lanewise
