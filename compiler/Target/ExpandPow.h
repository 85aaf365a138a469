#pragma once

#include "mlir/IR/Operation.h"

namespace lanewise {

/// Rewrites each `math.powf` on `f32` or `f64` under `root` as `exp2(y · log2|x|)`, with C's
/// results for zeros, infinities, NaN and negative bases. A small constant integer power becomes
/// products.
void expandPow(mlir::Operation *root);

} // namespace lanewise
