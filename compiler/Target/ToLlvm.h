// The part of the way from a backend's lowering to its assembler that all targets share.
#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <memory>

namespace llvm {
class LLVMContext;
class Module;
class TargetMachine;
} // namespace llvm

namespace lanewise {

/// Adds the dialects and interfaces that `translateToLlvm` needs loaded.
void registerTranslation(mlir::DialectRegistry &registry);

/// Converts `module` to the `llvm` dialect in place, and translates it. Null after a diagnostic.
std::unique_ptr<llvm::Module> translateToLlvm(mlir::ModuleOp module, llvm::LLVMContext &context,
                                              const llvm::TargetMachine &machine);

/// Tidies scalar code. The lowerings have already vectorised, unrolled and ordered what matters, so
/// nothing here does, and instructions with side effects stay in order.
void optimise(llvm::Module &module, llvm::TargetMachine &machine);

} // namespace lanewise
