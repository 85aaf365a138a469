#pragma once

#include "templates/Kit/Masks/Cells.h"
#include "templates/Kit/Masks/Summaries.h"

namespace lanewise {

/// What one variant consults to find a mask's live tiles, beside intervals of the names. Their
/// memory follows the planner's in the workspace.
struct MaskAids {
  MaskAids(lw::Attends op, const TileSchedule &schedule, const Target &target);

  /// Whether judging a tile reads memory.
  bool any() const { return probed || cells; }
  /// They go after the planner's kernel, and before attention's.
  void buildKernels(mlir::ModuleOp variant) const;

  /// For people; empty if there are none.
  std::string describe() const;

  bool probed = false; ///< Otherwise each probe has its widest ends.
  std::optional<Summaries> summaries;
  std::optional<Cells> cells;
  Formula workspaceBytes; ///< With the planner's.
};

} // namespace lanewise
