// What the passes need to know about the mods of any op.
#pragma once

#include "dialects/Lw/Lw.h"

namespace lanewise {

using lw::Axes;
using enum lw::Axis;

struct Mod {
  mlir::Region *region; ///< May be empty.
  const lw::OpMods *op;
  const lw::ModForm *form; ///< Null for a mask's bounds, whose arguments vary with nothing.

  /// A float varies with everything.
  Axes axesOf(mlir::BlockArgument argument) const {
    if (!form)
      return 0;
    return argument.getArgNumber() < op->axes.size() ? op->axes[argument.getArgNumber()]
                                                     : EveryAxis;
  }

  /// The attribute of the op in which lane analysis leaves the mod's `i32` width.
  std::string widthAttr() const { return "lw." + std::string(form->region) + "_width"; }
};

/// The mods of every op in `root`.
llvm::SmallVector<Mod> modsOf(mlir::Operation *root);

/// The declaration of the tensor that `load` reads.
lw::AuxOp tensorOf(lw::AuxLoadOp load);

/// Folds constants, merges equal ops and erases dead ones, in every region of `op`.
void simplifyMods(mlir::Operation *op);

} // namespace lanewise
