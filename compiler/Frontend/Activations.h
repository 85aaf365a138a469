// The functions of mods that no single op computes.
#pragma once

#include "mlir/IR/Builders.h"

namespace lanewise::frontend {

/// `name(x)` for "sigmoid", "silu" and "softplus", in `arith` and `math` ops; null for other names.
mlir::Value buildActivation(mlir::OpBuilder &builder, mlir::Location loc, llvm::StringRef name,
                            mlir::Value x);

} // namespace lanewise::frontend
