#pragma once

#include "compiler/Target/Backend.h"

#include "mlir/Pass/Pass.h"

namespace lanewise {

// Declares createTileToCpu and createCpuExpandMath, and their options.
#define GEN_PASS_DECL
#include "compiler/Target/Cpu/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "compiler/Target/Cpu/Passes.h.inc"

/// Compiles for this machine. Throws Error if it is not an x86-64.
std::unique_ptr<Backend> createCpuBackend();

} // namespace lanewise
