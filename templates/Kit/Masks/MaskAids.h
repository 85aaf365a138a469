#pragma once

#include "templates/Kit/Masks/Cells.h"
#include "templates/Kit/Masks/Summaries.h"
#include "templates/Kit/Masks/TileList.h"

namespace lanewise {

/// What one variant consults to find a mask's live tiles, beside intervals of the names. Their
/// memory follows the planner's in the workspace.
struct MaskAids {
  MaskAids(lw::Attends op, const TileSchedule &schedule, const Target &target);

  /// Whether finding a tile reads memory.
  bool any() const { return probed || cells || list; }
  /// They go after the planner's kernel, and before attention's.
  void buildKernels(mlir::ModuleOp variant, const WorkOrder &order) const;

  /// For people; empty if there are none.
  std::string describe() const;

  bool probed = false;
  std::optional<Summaries> summaries;
  std::optional<Cells> cells;
  std::optional<TileList> list; ///< With one, only its own kernel consults the others.
  Formula workspaceBytes;       ///< With the planner's.
};

} // namespace lanewise
