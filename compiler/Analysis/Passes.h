// The passes over mods. Each runs on a module, and they run in the order given here.
#pragma once

#include "mlir/Pass/Pass.h"

#include <memory>

namespace lanewise {

// Declares a `create` function for each pass in Passes.td, and LaneAnalysisOptions.
#define GEN_PASS_DECL
#include "compiler/Analysis/Passes.h.inc"

/// On a gather: the `i32` width at which it is contiguous in a launch where the tensor's last size,
/// offset and other strides are all multiples of that width.
constexpr llvm::StringLiteral alignedWidthAttr = "lw.aligned_width";

void registerAnalysisPasses();

} // namespace lanewise
