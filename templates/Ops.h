// The ops of Ops.def, for what serves any op.
#pragma once

#include "templates/Kit/Spec/Spec.h"

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace lanewise {

std::span<const OpForm *const> allOps();

/// Adds the lw dialect, with every op. Unlike `allOps`, it needs MLIR.
void registerOps(mlir::DialectRegistry &registry);

} // namespace lanewise
