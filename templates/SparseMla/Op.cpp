// The op of a spec, and what a .mlir file is held to.
#include "templates/SparseMla/Op.h"

#include "dialects/Lw/Verifiers.h"
#include "templates/Kit/Spec/Attributes.h"

#include "templates/SparseMla/Enums.cpp.inc"
#define GET_OP_CLASSES
#include "templates/SparseMla/Op.cpp.inc"

using namespace mlir;

namespace lanewise::lw {
namespace {

/// Makes an op whose attributes are `leading` and then those that decide what a query sees.
template <typename MlaOp, typename... Leading>
MlaOp withReach(OpBuilder &builder, Location loc, const Spec &spec, const Leading &...leading) {
  using namespace ops::sparse_mla;
  const auto side = [&](const KeyForm &key) {
    return settingAttr(builder, spec, key, builder.getI32Type());
  };
  const Attribute right = spec[oriMaskMode] == 3 ? builder.getI32IntegerAttr(0) : side(oriWinRight);
  // The two enums list the layouts in one order.
  return MlaOp::create(builder, loc, leading..., static_cast<CacheLayout>(spec[layoutKv]),
                       /*packed_q=*/spec[layoutQ] == MlaLayout::Tnd, spec[cmpRatio],
                       side(oriWinLeft), right, /*cmp_causal=*/spec[cmpMaskMode] == 3);
}

template <typename Op> LogicalResult verifyReach(Op op) {
  return success(succeeded(verifyCount(op, "cmp_ratio", op.getCmpRatioAttr(), maxExtent)) &&
                 succeeded(verifyWindowSide(op, "ori_left", op.getOriLeftAttr())) &&
                 succeeded(verifyWindowSide(op, "ori_right", op.getOriRightAttr())));
}

} // namespace

Operation *SparseMlaOp::fromSpec(OpBuilder &builder, Location loc, const Spec &spec) {
  LatentFormatAttr format;
  if (const std::optional<int> index = spec[ops::sparse_mla::kvFormat])
    format = LatentFormatAttr::get(builder.getContext(), static_cast<LatentFormat>(*index));
  return withReach<SparseMlaOp>(builder, loc, spec, elementType(builder, spec[key::dtype]),
                                spec[key::headDim], spec[key::vHeadDim],
                                settingAttr(builder, spec, key::scale), format,
                                spec[ops::sparse_mla::statistics]);
}

const OpMods *SparseMlaOp::getMods() { return ops::sparse_mla::form.mods; }

LogicalResult SparseMlaOp::verify() {
  if (failed(verifyFloat(*this, "dtype", getDtype())) || failed(verifyScale(*this, getScale())))
    return failure();
  if (!isLatentDim(getHeadDim()))
    return emitOpError("head_dim must be ") << StringRef(latentRule) << ", but is " << getHeadDim();
  if (!isLatentValueDim(getVHeadDim(), getHeadDim()))
    return emitOpError("v_head_dim must be ")
           << StringRef(latentValueRule) << ", but is " << getVHeadDim();
  if (const QuantisedLatent *latent = quantisedLatentOf(*this);
      latent && (!getDtype().isBF16() || std::cmp_not_equal(getHeadDim(), latent->cols) ||
                 getLayoutKv() != CacheLayout::Paged))
    return emitOpError("this kv_format needs bf16, paged caches and a head_dim of ")
           << latent->cols;
  return verifyReach(*this);
}

Operation *SparseMlaPlanOp::fromSpec(OpBuilder &builder, Location loc, const Spec &spec) {
  return withReach<SparseMlaPlanOp>(builder, loc, spec);
}

const OpMods *SparseMlaPlanOp::getMods() { return ops::sparse_mla_plan::form.mods; }

LogicalResult SparseMlaPlanOp::verify() { return verifyReach(*this); }

} // namespace lanewise::lw
