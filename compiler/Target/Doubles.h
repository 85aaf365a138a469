// Elementary functions of an `f64` or a vector of them, with no branch, no call and no fused
// multiply-add, so that every target gives the same bits. Exponentials, logarithms and powers are
// exact wherever the true result is representable.
#pragma once

#include "compiler/Target/Arithmetic.h"

namespace lanewise {

/// `size` to the power `y`, for a `size` that is not negative. It is NaN where `y · log(size)` is.
mlir::Value powerOfDouble(Arithmetic &b, mlir::Value size, mlir::Value y);

/// Rewrites each `math` function on `f64` under `root` that no machine has an instruction for, but
/// for `math.powf`.
void expandDoubles(mlir::Operation *root);

} // namespace lanewise
