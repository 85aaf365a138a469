#pragma once

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace lanewise {

/// Every dialect that appears between a spec and LLVM IR.
void registerDialects(mlir::DialectRegistry &registry);

/// Lets a command line name Lanewise's passes, and the upstream ones that run between them.
void registerPasses();

} // namespace lanewise
