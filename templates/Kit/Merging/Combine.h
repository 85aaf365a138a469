// Merges partial attention results by their LSE. Split sequences and the merge op both use it.
#pragma once

#include "templates/Kit/Ir/KernelBuilder.h"

namespace lanewise {

/// The addresses of one row of a result: its values, and its f32 LSE.
struct RowResult {
  Val values, lse;
};

/// One output row and its parts. Rows start at multiples of 16 bytes on a GPU.
struct MergedRow {
  int width; ///< A multiple of 8.
  mlir::Type partElement, outElement;
  Val parts; ///< How many: at least 1.
  llvm::function_ref<RowResult(Val)> part;
  RowResult out;
  Val wantsLse;
};

/// How many tasks a row of so many parts is cut into: one for a few parts, and more for many.
Val mergeTasks(KernelBuilder &k, int width, const Val &parts);

/// Does one task, with all the lanes of a warp. A part whose LSE is -inf is ignored, whatever its
/// values hold. The bits of the result depend on the row's parts alone. Where a row is one task,
/// the output may be one of its parts.
void mergeTask(KernelBuilder &k, const MergedRow &row, const Val &task);

/// The fewest lanes, a power of two, that take a row at once; at most a warp.
int teamLanes(const Target &target, int width, mlir::Type partElement);

/// Merges a row of at most `mostParts` parts with each team of `lanes` adjacent lanes. The whole
/// warp calls it, and a team that is not `live` touches no memory. The output may be a part.
void mergeByTeams(KernelBuilder &k, const MergedRow &row, int mostParts, int lanes,
                  const Val &live);

} // namespace lanewise
