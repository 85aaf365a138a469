#pragma once

#include "templates/Kit/Merging/Combine.h"
#include "templates/Kit/Planning/Work.h"
#include "templates/Kit/Softmax/OnlineSoftmax.h"

namespace lanewise {

/// Normalises the `sums` of the work's slice of V and of those after it, and writes them with their
/// LSE: to the caller's tensors, or for a range of a cut sequence to the partial result that
/// `partAt` gives for an index.
void storeResults(KernelBuilder &k, const Operands &tensors,
                  llvm::function_ref<RowResult(Val)> partAt, const Work &work,
                  const OnlineSoftmax &softmax, const Vals &sums);

/// Each row's sink. It joins the first range alone, so it counts once however the keys are cut.
Val sinksOf(KernelBuilder &k, const Work &work, mlir::Type rows);

/// Writes the work's `rows` to `tensor` if that is `wanted`. Where the keys are cut, they go as f32
/// to the address that `part` gives for a row's index.
void storeRows(KernelBuilder &k, const Work &work, const RowTensor &tensor, const Val &rows,
               const Val &wanted, llvm::function_ref<Val(Val)> part);

/// The warps in a block of a kernel that merges.
inline int mergeWarps(const Target &target) { return target.lanes == 1 ? 1 : 8; }

/// Does one task of merging the f32 parts of the work's row `index` into `out` and `lse`.
void mergeParts(KernelBuilder &k, const Work &work, const Val &index, const RowTensor &out,
                const RowTensor &lse, const Val &parts, llvm::function_ref<RowResult(Val)> part,
                const Val &task);

} // namespace lanewise
