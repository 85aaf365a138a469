// The op that docs/adding-an-op.md adds. A warp takes a row, and each lane runs of eight columns.
#include "dialects/Lw/Verifiers.h"
#include "templates/Kit/Ir/Lanes.h"
#include "templates/Kit/Ir/RowGrid.h"
#include "templates/Kit/Ir/Vectors.h"
#include "templates/Kit/Signature/Rules.h"
#include "templates/Kit/Spec/Attributes.h"

#include "mlir/Dialect/Math/IR/Math.h"

#define GET_OP_CLASSES
#include "templates/RmsNorm/Op.h.inc"
#define GET_OP_CLASSES
#include "templates/RmsNorm/Op.cpp.inc"

using namespace mlir;

namespace lanewise {

Operation *lw::RmsNormOp::fromSpec(OpBuilder &builder, Location loc, const Spec &spec) {
  return create(builder, loc, elementType(builder, spec[key::dtype]), spec[key::headDim]);
}

LogicalResult lw::RmsNormOp::verify() { return verifyRows(*this); }

void lw::RmsNormOp::addArguments(Signature &signature, const Target &target) {
  const rules::Size width = rules::stated("head_dim", static_cast<int>(getHeadDim()));
  const rules::Tensor x(signature, {.name = "x", .dtype = dtypeOf(getDtype()), .rank = 2});
  x.requireRows(width, target);
  x.requireFewRows("its rows");
  const rules::Tensor out(signature,
                          {.name = "out", .dtype = x.param.dtype, .rank = 2, .written = true});
  out.requireRows(width, target);
  out.requireSize(0, x.sizeAs(0, "rows"));
  signature.scalars.push_back({"eps", 1e-6});
}

void lw::RmsNormOp::buildVariant(ModuleOp variant, DictionaryAttr, const Target &target) {
  constexpr int run = 8;
  const int width = static_cast<int>(getHeadDim()), bytes = tile::bytesOf(getDtype());
  const RowGrid grid(target, target.lanes);
  KernelBuilder k(variant, "rms_norm", target, grid.threads(), grid.blocks("x.size[0]"));

  grid.forEachRow(k, "x.size[0]", [&](Val row, Val live) {
    auto at = [&](const std::string &tensor, const Val &column) {
      const Val offset = row.u64() * k.wideArgument(tensor + ".stride[0]") + column.u64();
      return k.wideArgument(tensor + ".address") + offset * bytes;
    };
    auto forEachRun = [&](function_ref<void(Val, Vals)> body) {
      k.forRange(select(live, laneId(k) * run, width), width, grid.lanes * run, [&](Val column) {
        body(column, readFloats(k, at("x", column), getDtype(), run));
      });
    };

    Var squares = k.f32(0);
    forEachRun([&](Val, const Vals &values) {
      for (const Val &x : values)
        squares = fma(x, x, squares);
    });
    const Val mean = acrossLanes(k, squares, operator+) / width;
    const Val factor = k.fold<math::RsqrtOp>(mean + k.argument("eps.value", k.getF32Type()));
    forEachRun([&](Val column, Vals values) {
      for (Val &x : values)
        x = x * factor;
      writeFloats(k, at("out", column), getDtype(), values);
    });
  });
  grid.describe(variant);
}

} // namespace lanewise
