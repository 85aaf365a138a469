#pragma once

#include "mlir/IR/Operation.h"

namespace lanewise::cpu {

inline bool isTile(mlir::Type type) { return mlir::isa<mlir::RankedTensorType>(type); }

/// A tile that control flow hands on under a new name.
struct Handover {
  mlir::Value from;
  mlir::Value to;
};

/// What is handed on, all at once, on reaching `op`: a loop, or the terminator of an `scf` op.
llvm::SmallVector<Handover> handoversAt(mlir::Operation *op);

/// Gives each tile in `kernel` a slot, named by one of its tiles. Tiles of one type share a slot if
/// neither is needed once the other is written. Handovers get first choice, so that a value carried
/// round a loop is updated in place and never copied.
llvm::DenseMap<mlir::Value, mlir::Value> assignSlots(mlir::Operation *kernel);

} // namespace lanewise::cpu
