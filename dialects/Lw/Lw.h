#pragma once

#include "dialects/Lw/ModForm.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace lanewise {

class Scheduler;
struct Signature;
struct Spec;
struct Target;

} // namespace lanewise

namespace lanewise::lw {

/// What holds of every launched op: it has no unknown attribute, and its mods fit their forms.
llvm::LogicalResult verifyLaunched(mlir::Operation *op);
llvm::LogicalResult verifyMods(mlir::Operation *op);

} // namespace lanewise::lw

#include "dialects/Lw/Dialect.h.inc"
#include "dialects/Lw/Enums.h.inc"
#include "dialects/Lw/Interfaces.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Lw/Attrs.h.inc"
#define GET_OP_CLASSES
#include "dialects/Lw/Ops.h.inc"
