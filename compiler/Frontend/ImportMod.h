#pragma once

#include "compiler/Frontend/Mod.h"

#include "mlir/IR/Builders.h"

namespace lanewise::frontend {

/// Appends a mod's ops to the builder's block, whose arguments are those of `lw::ModArg`, and
/// returns its value as a `type`. `file` is the name in the ops' locations.
mlir::Value importMod(mlir::OpBuilder &builder, const Mod &mod, ModType type, llvm::StringRef file);

} // namespace lanewise::frontend
