// Conversions of e4m3. Widening is exact, and NaN stays NaN both ways.
#pragma once

#include "templates/Ir/Emitter.h"
#include "templates/Target.h"

#include <array>

namespace lanewise {

/// The four numbers in `word` as two words of `half`, which is f16 or bf16.
std::array<Val, 2> widenE4m3(const Target &target, const Val &word, mlir::Type half);

/// What replaces an `arith.extf` from e4m3 or an `arith.truncf` to it, of a scalar or a vector;
/// nothing for any other op. Narrowing rounds to nearest even and saturates at 448.
Val expandE4m3(const Target &target, Emitter &e, mlir::Operation *op);

} // namespace lanewise
