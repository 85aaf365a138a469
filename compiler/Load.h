#pragma once

#include "compiler/Compiler.h"
#include "dialects/Lw/Lw.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// The name that a source's errors start with.
const std::string &originOf(const Source &source);

/// A verified module of declarations and exactly one operation of the lw dialect. Throws Error.
mlir::OwningOpRef<mlir::ModuleOp> loadSource(mlir::MLIRContext &context, const Source &source);

} // namespace lanewise
