// Conversions of e4m3. Widening is exact, and NaN stays NaN both ways.
#pragma once

#include "templates/Kit/Ir/Emitter.h"
#include "templates/Kit/Target.h"

#include <array>

namespace lanewise {

/// The four numbers in `word` as two words of `half`, which is f16 or bf16.
std::array<Val, 2> widenE4m3(const Target &target, const Val &word, mlir::Type half);

/// The general `expandE4m3`, with the target's conversions where it has them.
Val expandE4m3(const Target &target, Emitter &e, mlir::Operation *op);

} // namespace lanewise
