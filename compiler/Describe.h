// Reads the attributes of dialects/Tile/Launch.h. Both throw Error if one is missing.
#pragma once

#include "runtime/Artifact/Artifact.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// A variant and its kernels, without their code or `sharedBytes`.
Variant describeVariant(mlir::ModuleOp variant);

/// The `sharedBytes` of the kernel in a module that a backend has lowered.
int sharedBytesIn(mlir::ModuleOp lowered, llvm::StringRef kernel);

/// Whether the lowering made a kernel wait by itself for the one before it.
bool startsEarlyIn(mlir::ModuleOp lowered, llvm::StringRef kernel);

} // namespace lanewise
