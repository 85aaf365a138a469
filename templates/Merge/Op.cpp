#include "templates/Merge/Op.h"

#include "templates/Kit/Addressing/Sequence.h"
#include "templates/Kit/Ir/RowGrid.h"
#include "templates/Kit/Merging/Combine.h"

using namespace mlir;

namespace lanewise {

void buildMerge(ModuleOp variant, lw::MergeOp op, const Target &target) {
  const int width = static_cast<int>(op.getHeadDim());
  const Type element = op.getDtype();
  const RowGrid grid(target, teamLanes(target, width, element));
  const Formula rows = "out.size[0] * out.size[1] * out.size[2]";
  KernelBuilder k(variant, "merge", target, grid.threads(), grid.blocks(rows));

  grid.forEachRow(k, rows, [&](Val row, Val live) {
    const Val middle = k.intArgument("out.size[1]");
    const Val inner = k.intArgument("out.size[2]");
    const Val plane = row / inner;
    auto rowOf = [&](const std::string &name, Type type, int cols) {
      const RowTensor tensor = {name, type, cols, 0, 1, 2};
      return tensor.address(k, plane / middle, plane % middle, row % inner);
    };
    auto resultOf = [&](const std::string &suffix) {
      return RowResult{rowOf("out" + suffix, element, width),
                       rowOf("lse" + suffix, k.getF32Type(), 1)};
    };
    const RowResult a = resultOf("_a");
    const RowResult b = resultOf("_b");
    auto part = [&](Val i) {
      return RowResult{select(i == 0, a.values, b.values), select(i == 0, a.lse, b.lse)};
    };
    const MergedRow merged = {.width = width,
                              .partElement = element,
                              .outElement = element,
                              .parts = k.i32(2),
                              .part = part,
                              .out = resultOf(""),
                              .wantsLse = k.intArgument("lse.given") != 0};
    mergeByTeams(k, merged, 2, grid.lanes, live);
  });
  grid.describe(variant);
}

} // namespace lanewise
