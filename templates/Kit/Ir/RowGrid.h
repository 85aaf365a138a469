#pragma once

#include "templates/Kit/Ir/KernelBuilder.h"

namespace lanewise {

/// The launch of a kernel that streams rows, each by a team of adjacent lanes. Blocks stride over
/// the rows, of which there are fewer than `lw::maxRows`.
class RowGrid {
public:
  /// `lanes` is a power of two, up to the target's.
  RowGrid(const Target &target, int lanes);

  int threads() const { return teams * lanes; }
  Formula blocks(const Formula &rows) const;
  /// A block's threads all call `body` equally often. Past the last row, `live` is false.
  void forEachRow(KernelBuilder &k, const Formula &rows,
                  llvm::function_ref<void(Val row, Val live)> body) const;
  /// Marks `variant` as fit for every launch, with no workspace, and gives it a schedule line.
  void describe(mlir::ModuleOp variant) const;

  const int lanes;

private:
  int teams;
  int rowsAtOnce; ///< The adjacent rows that a block takes before it strides on.
};

} // namespace lanewise
