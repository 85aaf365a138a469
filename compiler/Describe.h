// Reads the attributes of dialects/Tile/Launch.h. Both throw Error if one is missing.
#pragma once

#include "runtime/Artifact/Artifact.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// A variant and its kernels, without their code or `sharedBytes`.
Variant describeVariant(mlir::ModuleOp variant);

/// Adds what a backend's lowering of it decided: `sharedBytes` and `startsEarly`.
void describeLowered(mlir::ModuleOp lowered, Kernel &kernel);

} // namespace lanewise
