#pragma once

#include "dialects/Lw/Lw.h"
#include "templates/Kit/Ir/KernelBuilder.h"

namespace lanewise {

/// The columns that a lane moves at once.
constexpr int appendRun = 8;

/// Moves the runs of one row, each named by its first column.
struct RowMover {
  llvm::function_ref<Vals(Val)> load; ///< Gives the run's vectors.
  llvm::function_ref<void(Val, const Vals &)> storeVectors, storeFloats;
};

/// Moves the run at `column`, rotated at `position`, which is clamped into the tables. Both runs of
/// a pair go with the first, and are loaded before either is stored, so a row can turn in place.
void moveRotated(KernelBuilder &k, lw::Rotary pairing, mlir::Type tableElement, const Val &position,
                 const Val &column, const RowMover &row);

} // namespace lanewise
