#pragma once

#include "templates/Kit/Ir/KernelBuilder.h"

#include "mlir/IR/IRMapping.h"

namespace lanewise {

/// Builds the `wanted` values of a mod where `k` stands, and no more of it than they need. `known`
/// gives the mod's arguments and whatever else is already at hand, and gains what is built.
Vals inlineMod(KernelBuilder &k, mlir::Block &mod, mlir::ValueRange wanted, mlir::IRMapping &known);

/// The same for what the mod yields.
inline Vals inlineMod(KernelBuilder &k, mlir::Block &mod, mlir::IRMapping &known) {
  return inlineMod(k, mod, mod.getTerminator()->getOperands(), known);
}

} // namespace lanewise
