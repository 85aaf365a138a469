// A thread's accesses to global memory, as LLVM's loads and stores.
#pragma once

#include "mlir/IR/Builders.h"

namespace lanewise {

/// An `i64` as a pointer to global memory, or an `i32` as one to shared memory.
mlir::Value pointerAt(mlir::OpBuilder &b, mlir::Value address);

/// The size of a scalar or a vector, which is also how it is aligned.
unsigned alignmentOf(mlir::Type type);

/// Replaces a `tile.read`, `tile.fetch` or `tile.write`. False for any other op.
bool replaceGlobalAccess(mlir::OpBuilder &b, mlir::Operation *op);

} // namespace lanewise
