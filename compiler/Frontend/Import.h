#pragma once

#include "compiler/Frontend/Spec.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace lanewise {

/// Loads the lw dialect, with every op.
void loadOps(mlir::MLIRContext &context);

/// A module of `lw.aux` and `lw.scalar` ops and the spec's op. Loads the dialects it needs.
///
/// Each load in a mod is one op, located at the tensor's name in the file "mask_mod" or
/// "score_mod". Loads are in source order, except that one inside an index comes before the load
/// that uses it. Throws Error if a mod is wrong, which it never is in a spec from `parseSpec`.
mlir::OwningOpRef<mlir::ModuleOp> importSpec(mlir::MLIRContext &context, const Spec &spec);

} // namespace lanewise
