// Conversions of e4m3 that need no instruction for it. Widening is exact, and NaN stays NaN both
// ways.
#pragma once

#include "templates/Kit/Ir/Emitter.h"

namespace lanewise {

/// `number` is an e4m3, or its bits in an `i8`.
Val e4m3ToFloat(const Val &number);

/// Gives the bits of each float, in the low byte of an integer.
using RoundToE4m3 = llvm::function_ref<Vals(const Vals &)>;

/// What replaces an `arith.extf` from e4m3 or an `arith.truncf` to it, of a scalar or a vector;
/// nothing for any other op. Narrowing rounds to nearest even and saturates at 448, by `round`
/// where a target has a faster way.
Val expandE4m3(Emitter &e, mlir::Operation *op, RoundToE4m3 round = nullptr);

} // namespace lanewise
