// Merges partial attention results by their LSE. Split sequences and the merge op both use it.
#pragma once

#include "templates/Ir/KernelBuilder.h"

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

} // namespace lanewise
