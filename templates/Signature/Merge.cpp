#include "templates/Signature/Ops.h"
#include "templates/Kit/Signature/Rules.h"

namespace lanewise::rules {

void addArguments(Signature &signature, lw::MergeOp op, const Target &target) {
  constexpr int rowAxes = 3;
  const DType dtype = dtypeOf(op.getDtype());
  const Size width = stated("head_dim", op.getHeadDim());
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

} // namespace lanewise::rules
