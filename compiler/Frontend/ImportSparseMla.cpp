#include "compiler/Frontend/ImportMod.h"
#include "compiler/Frontend/ImportOp.h"

using namespace mlir;

namespace lanewise::frontend {
namespace {

/// Makes an op whose attributes are `leading` and then those that decide what a query sees.
template <typename MlaOp, typename... Leading>
MlaOp create(OpBuilder &builder, Location loc, const MlaSpec &mla, const Leading &...leading) {
  const auto side = [&](int reach) {
    const bool closed = mla.oriMaskMode == 4 && reach >= 0 && reach < lw::maxExtent;
    return closed ? builder.getI32IntegerAttr(reach) : IntegerAttr();
  };
  const IntegerAttr right =
      mla.oriMaskMode == 3 ? builder.getI32IntegerAttr(0) : side(mla.oriWinRight);
  // The two enums list the layouts in one order.
  return MlaOp::create(builder, loc, leading..., static_cast<lw::CacheLayout>(mla.layoutKv),
                       /*packed_q=*/mla.layoutQ == MlaLayout::Tnd, mla.cmpRatio,
                       side(mla.oriWinLeft), right, /*cmp_causal=*/mla.cmpMaskMode == 3);
}

} // namespace

void importSparseMla(OpBuilder &builder, Location loc, const Spec &spec) {
  auto op = create<lw::SparseMlaOp>(builder, loc, spec.mla, elementType(builder, spec.dtype),
                                    spec.headDim, spec.vHeadDim, APFloat(spec.scale));
  if (!spec.scoreMod.empty())
    importRegion(op.getScore(), ModKind::Score, ModText{formOf(ModKind::Score).key, spec.scoreMod},
                 spec);
}

void importSparseMlaPlan(OpBuilder &builder, Location loc, const Spec &spec) {
  create<lw::SparseMlaPlanOp>(builder, loc, spec.mla);
}

} // namespace lanewise::frontend
