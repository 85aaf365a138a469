#include "templates/Kit/Merging/Results.h"

namespace lanewise {

Val sinksOf(KernelBuilder &k, const Work &work, mlir::Type rows) {
  Var values = k.fill(rows, minusInfinity);
  k.when((k.intArgument("sinks.given") != 0) & (work.split == 0), [&] {
    values = k.map(rows, {}, [&](Val index, Val, const Vals &) {
      return Vals{k.read(entryAddress(k, "sinks", work.row(index).head), k.getF32Type())};
    })[0];
  });
  return values;
}

void storeRows(KernelBuilder &k, const Work &work, const RowTensor &tensor, const Val &rows,
               const Val &wanted, llvm::function_ref<Val(Val)> part) {
  auto whole = [&] {
    k.store(rows, tensor.element, tensor.cols,
            [&](Val index) { return work.rowIn(k, tensor, index); });
  };
  auto partial = [&] {
    k.store(rows, k.getF32Type(), tensor.cols,
            [&](Val index) { return Access{part(index), work.rowBegin + index < work.rowEnd}; });
  };
  k.when(work.splits == 1, [&] { k.when(wanted, whole); }, partial);
}

void storeResults(KernelBuilder &k, const Operands &tensors,
                  llvm::function_ref<RowResult(Val)> partAt, const Work &work,
                  const OnlineSoftmax &softmax, const Vals &sums) {
  OnlineSoftmax::Totals totals = softmax.finish(sinksOf(k, work, k.perRow(sums[0].type())));
  if (tensors.geometry.quantised() && !tensors.isFp8()) { // FP8's sums have their scales already.
    const Val scale = tensors.sequences.scaleOf(k, "v_scale", work.batch, work.kvHead);
    totals.factor = k.map({totals.factor}, [&](const Vals &x) { return x[0] * scale; });
  }
  auto part = [&](const Val &index) {
    return partAt(work.part + (work.rowBegin + index) * work.splits);
  };
  for (int i = 0; std::cmp_less(i, sums.size()); ++i) {
    const RowTensor slice = tensors.sliceOf(tensors.out, i > 0 ? work.slice + i : work.slice);
    storeRows(k, work, slice, scaleRows(k, sums[i], totals.factor), k.flag(true), [&](Val index) {
      return part(index).values + (slice.firstCol.exists() ? slice.firstCol * 4 : k.i32(0)).u64();
    });
  }
  storeRows(k, work, tensors.lse, totals.lse, k.intArgument("lse.given") != 0,
            [&](Val index) { return part(index).lse; });
}

void mergeParts(KernelBuilder &k, const Work &work, const Val &index, const RowTensor &out,
                const RowTensor &lse, const Val &parts, llvm::function_ref<RowResult(Val)> part,
                const Val &task) {
  mergeTask(k,
            {.width = out.cols,
             .partElement = k.getF32Type(),
             .outElement = out.element,
             .parts = parts,
             .part = part,
             .out = {work.rowIn(k, out, index).address, work.rowIn(k, lse, index).address},
             .wantsLse = k.intArgument("lse.given") != 0},
            task);
}

} // namespace lanewise
