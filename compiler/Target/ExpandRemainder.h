#pragma once

#include "mlir/IR/Operation.h"

namespace lanewise {

/// Rewrites each `arith.remf` on `f32` or `f64` under `root` as straight-line code that gives C's
/// `fmod` exactly, however large the quotient.
void expandRemainder(mlir::Operation *root);

} // namespace lanewise
