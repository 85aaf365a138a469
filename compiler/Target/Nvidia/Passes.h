#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace lanewise {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/Target/Nvidia/Passes.h.inc"

/// The symbol of a block's shared memory in PTX.
constexpr llvm::StringLiteral ptxSharedSymbol = "lanewise_shared";

} // namespace lanewise
