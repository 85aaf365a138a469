#include "templates/Attention/Results.h"

namespace lanewise {
namespace {

/// A sink joins the first range alone, so it counts once however the keys are cut.
Val sinksOf(KernelBuilder &k, const Work &work, mlir::Type rows) {
  Var values = k.fill(rows, minusInfinity);
  k.when((k.intArgument("sinks.given") != 0) & (work.split == 0), [&] {
    values = k.map(rows, {}, [&](Val index, Val, const Vals &) {
      const Val offset = work.row(index).head.u64() * 4;
      return Vals{k.read(k.wideArgument("sinks.address") + offset, k.getF32Type())};
    })[0];
  });
  return values;
}

} // namespace

void storeResults(KernelBuilder &k, const Operands &tensors, const Planner *planner,
                  const Work &work, const OnlineSoftmax &softmax, const Val &out) {
  OnlineSoftmax::Totals totals = softmax.finish(sinksOf(k, work, k.perRow(out.type())));
  if (tensors.geometry.quantised()) {
    const Val scale = cacheScale(k, "v_scale", work.kvHead);
    totals.factor = k.map({totals.factor}, [&](const Vals &x) { return x[0] * scale; });
  }
  const Val normalised = k.map({out, totals.factor}, [](const Vals &x) { return x[0] * x[1]; });

  auto write = [&](const RowTensor &tensor, const Val &rows) {
    k.store(rows, tensor.element, tensor.cols, [&](Val index) {
      const Row row = work.row(index);
      return Access{tensor.address(k, work.batch, row.head, work.qStart + row.q), row.valid};
    });
  };
  auto whole = [&] {
    write(tensors.out, normalised);
    k.when(k.intArgument("lse.given") != 0, [&] { write(tensors.lse, totals.lse); });
  };
  if (!planner)
    return whole();

  auto writePart = [&](const Val &rows, int cols, Val RowResult::*which) {
    k.store(rows, k.getF32Type(), cols, [&](Val index) {
      const Val flat = work.rowBegin + index;
      return Access{planner->part(k, work.part + flat * work.splits).*which, flat < work.rowEnd};
    });
  };
  k.when(work.splits == 1, whole, [&] {
    writePart(normalised, tensors.v.cols, &RowResult::values);
    writePart(totals.lse, 1, &RowResult::lse);
  });
}

} // namespace lanewise
