#include "compiler/Frontend/ImportMod.h"
#include "compiler/Frontend/ImportOp.h"

using namespace mlir;

namespace lanewise::frontend {
namespace {

/// Makes an op whose attributes are `leading` and then those that decide what a query sees.
template <typename MlaOp, typename... Leading>
MlaOp create(OpBuilder &builder, Location loc, const Spec &spec, const Leading &...leading) {
  const MlaSpec &mla = spec.mla;
  const auto side = [&](int reach, const std::string &scalar) {
    const bool closed = mla.oriMaskMode == 4 && reach >= 0 && reach < lw::maxExtent;
    return settingAttr(builder, scalar, closed ? builder.getI32IntegerAttr(reach) : IntegerAttr());
  };
  const Attribute right =
      mla.oriMaskMode == 3 ? builder.getI32IntegerAttr(0) : side(mla.oriWinRight, spec.rightScalar);
  // The two enums list the layouts in one order.
  return MlaOp::create(builder, loc, leading..., static_cast<lw::CacheLayout>(mla.layoutKv),
                       /*packed_q=*/mla.layoutQ == MlaLayout::Tnd, mla.cmpRatio,
                       side(mla.oriWinLeft, spec.leftScalar), right,
                       /*cmp_causal=*/mla.cmpMaskMode == 3);
}

} // namespace

void importSparseMla(OpBuilder &builder, Location loc, const Spec &spec) {
  auto op = create<lw::SparseMlaOp>(builder, loc, spec, elementType(builder, spec.dtype),
                                    spec.headDim, spec.vHeadDim, scaleAttr(builder, spec));
  if (!spec.scoreMod.empty())
    importRegion(op.getScore(), ModKind::Score, ModText{formOf(ModKind::Score).key, spec.scoreMod},
                 spec);
}

void importSparseMlaPlan(OpBuilder &builder, Location loc, const Spec &spec) {
  create<lw::SparseMlaPlanOp>(builder, loc, spec);
}

} // namespace lanewise::frontend
