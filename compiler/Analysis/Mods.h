// What the passes need to know about the ops that hold mods. A new op extends `modsOf`.
#pragma once

#include "dialects/Lw/Lw.h"

#include <array>

namespace lanewise {

/// A set of the axes that a value varies with, one bit each.
using Axes = unsigned;
enum Axis : Axes { BatchAxis = 1, HeadAxis = 2, QueryAxis = 4, LaneAxis = 8 };

/// An axis, and the name that `varies` gives it.
struct NamedAxis {
  Axis axis;
  llvm::StringLiteral name;
};

struct Mod {
  enum class Role { Mask, Score, Bounds, Step, Gate };

  mlir::Region *region; ///< May be empty.
  Role role;
  llvm::ArrayRef<Axes> arguments; ///< The axes of the leading block arguments; others have none.
  llvm::ArrayRef<NamedAxis> axes; ///< In the order of `varies`, which ends with the lanes' axis.
  bool lanesCountUp = true;       ///< False where neighbouring lanes may hold any keys.

  Axes axesOf(mlir::BlockArgument argument) const {
    return argument.getArgNumber() < arguments.size() ? arguments[argument.getArgNumber()] : 0;
  }
};

/// The mods of every op in `root`.
llvm::SmallVector<Mod> modsOf(mlir::Operation *root);

/// The declaration of the tensor that `load` reads.
lw::AuxOp tensorOf(lw::AuxLoadOp load);

/// Folds constants, merges equal ops and erases dead ones, in every region of `op`.
void simplifyMods(mlir::Operation *op);

} // namespace lanewise
