// Joins two attention results. A team of lanes takes a row.
#include "dialects/Lw/Verifiers.h"
#include "templates/Kit/Addressing/Sequence.h"
#include "templates/Kit/Ir/RowGrid.h"
#include "templates/Kit/Merging/Combine.h"
#include "templates/Kit/Signature/Rules.h"
#include "templates/Kit/Spec/Attributes.h"

#define GET_OP_CLASSES
#include "templates/Merge/Op.h.inc"
#define GET_OP_CLASSES
#include "templates/Merge/Op.cpp.inc"

using namespace mlir;

namespace lanewise {

Operation *lw::MergeOp::fromSpec(OpBuilder &builder, Location loc, const Spec &spec) {
  return create(builder, loc, elementType(builder, spec[key::dtype]), spec[key::headDim]);
}

LogicalResult lw::MergeOp::verify() { return verifyRows(*this); }

void lw::MergeOp::addArguments(Signature &signature, const Target &target) {
  using namespace rules;
  constexpr int rowAxes = 3;
  const DType dtype = dtypeOf(getDtype());
  const Size width = stated("head_dim", getHeadDim());
  const Tensor leader(signature, {"out_a", dtype, rowAxes + 1});
  leader.requireRows(width, target);
  leader.requireFewRows("the product of its first three sizes");

  const auto add = [&](TensorParam param) {
    Tensor tensor(signature, std::move(param));
    for (int axis = 0; axis < rowAxes; ++axis)
      tensor.requireSize(axis, leader.sizeAs(axis, "size"));
    return tensor;
  };
  add({"lse_a", DType::F32, rowAxes}).requireForwardStrides();
  add({"out_b", dtype, rowAxes + 1}).requireRows(width, target);
  add({"lse_b", DType::F32, rowAxes}).requireForwardStrides();
  add({"out", dtype, rowAxes + 1, /*optional=*/false, /*written=*/true, {"out_a", "out_b"}})
      .requireRows(width, target);
  add({"lse", DType::F32, rowAxes, /*optional=*/true, /*written=*/true, {"lse_a", "lse_b"}})
      .requireForwardStrides();
}

void lw::MergeOp::buildVariant(ModuleOp variant, DictionaryAttr, const Target &target) {
  const int width = static_cast<int>(getHeadDim());
  const Type element = getDtype();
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
