// The op of a spec, and what a .mlir file is held to.
#include "templates/Attention/Op.h"

#include "dialects/Lw/Masks.h"
#include "dialects/Lw/Verifiers.h"
#include "templates/Kit/Spec/Attributes.h"

#define GET_OP_CLASSES
#include "templates/Attention/Op.cpp.inc"

using namespace mlir;

namespace lanewise::lw {

Operation *AttentionOp::fromSpec(OpBuilder &builder, Location loc, const Spec &spec) {
  const CacheAttrs cache(builder, spec);
  const auto side = [&](const KeyForm &key) {
    return settingAttr(builder, spec, key, builder.getI64Type());
  };
  return create(builder, loc, elementType(builder, spec[key::dtype]), spec[key::headDim],
                spec[key::vHeadDim], settingAttr(builder, spec, key::scale), cache.layout,
                side(key::windowLeft), dyn_cast_or_null<FlatSymbolRefAttr>(side(key::windowRight)),
                cache.pageSize, cache.kvDType);
}

const OpMods *AttentionOp::getMods() { return ops::attention::form.mods; }

LogicalResult AttentionOp::verify() {
  if (failed(verifyRows(*this)) || failed(verifyCache(*this)) ||
      failed(verifyScale(*this, getScale())) ||
      failed(verifyWindowSide(*this, "window_left", getWindowLeftAttr())) ||
      failed(verifyWindowSide(*this, "window_right", getWindowRightAttr())))
    return failure();
  if (getMask().empty() && (getWindowLeft() || !getBounds().empty()))
    return emitOpError("has ") << (getWindowLeft() ? "window_left" : "bounds") << ", but no mask";
  return success();
}

LogicalResult AttentionOp::verifyRegions() {
  Builder builder(getContext());
  SmallVector<Type> intervals(boundsArguments, builder.getI64Type());
  SmallVector<Type> answers(boundsResults, builder.getI1Type());
  if (!getBounds().empty() && (*this)->hasAttr(probesAttr)) {
    // No template reads these before `-lw-mask-bounds` has written them anew.
    const auto addProbes = [](SmallVector<Type> &types, TypeRange all) {
      llvm::append_range(types, all.drop_front(std::min(types.size(), all.size())));
    };
    addProbes(intervals, getBounds().getArgumentTypes());
    addProbes(answers, getBounds().front().getTerminator()->getOperandTypes());
  }
  return verifyMod(getBounds(), "bounds", intervals, answers);
}

} // namespace lanewise::lw
