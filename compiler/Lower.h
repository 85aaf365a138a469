#pragma once

#include "compiler/Compiler.h"
#include "compiler/Diagnostics.h"
#include "compiler/Target/Backend.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// Takes the kernels of the variant modules in `module` from tile IR to code, all at once. With a
/// `stop`, from Thread on, each kernel's `code` is that stage's text. Throws Error.
std::vector<Variant> lowerVariants(mlir::ModuleOp module, const Backend &backend,
                                   Diagnostics &diagnostics, std::optional<Stage> stop);

} // namespace lanewise
