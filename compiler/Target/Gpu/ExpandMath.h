// Functions and divisions as straight-line code over a GPU's approximate instructions.
#pragma once

#include "templates/Kit/Ir/Emitter.h"

namespace lanewise {

/// What a target makes of each function of an `f32`.
struct MathUnit {
  using Function = Val (*)(const Val &);

  /// These two may take subnormal inputs and results for zero.
  Function exp2, rcp;
  Function log2, rsqrt, sqrt;
  /// Of an angle in turns, from -1/2 to 1/2.
  Function sin, cos;
  /// Good to 16 bits, for an op that allows an approximation; null where there is none.
  Function tanh = nullptr;
};

/// Rewrites the `arith` and `math` ops under `root`. Those that it leaves go to `other`, which
/// gives a replacement or nothing.
void expandMath(mlir::Operation *root, const MathUnit &unit,
                llvm::function_ref<Val(Emitter &, mlir::Operation *)> other);

} // namespace lanewise
