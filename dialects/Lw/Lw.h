#pragma once

#include "dialects/Lw/Limits.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace lanewise::lw {

/// Marks a whole operation, which becomes kernels. A module that is compiled holds exactly one.
template <typename Op> class Launched : public mlir::OpTrait::TraitBase<Op, Launched> {};

} // namespace lanewise::lw

#include "dialects/Lw/Dialect.h.inc"
#include "dialects/Lw/Enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Lw/Attrs.h.inc"
#define GET_OP_CLASSES
#include "dialects/Lw/Ops.h.inc"

namespace lanewise::lw {

/// The block arguments of a mod, in order. Only a score mod has the last.
enum ModArg : unsigned { B, H, Q, Kv, QLen, KvLen, QStart, KvStart, Score };

/// The block arguments of a state update's mods, in order: `step` ends with `StateDt`, and `gate`
/// with `StateY` and `StateZ`.
enum StateArg : unsigned { StateB, StateT, StateH, StateD, StateDt, StateY = StateDt, StateZ };

} // namespace lanewise::lw
