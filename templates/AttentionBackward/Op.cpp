// The op of a spec, and what a .mlir file is held to.
#include "templates/AttentionBackward/Op.h"

#include "dialects/Lw/Verifiers.h"
#include "templates/Kit/Spec/Attributes.h"

#define GET_OP_CLASSES
#include "templates/AttentionBackward/Op.cpp.inc"

using namespace mlir;

namespace lanewise::lw {

Operation *AttentionBackwardOp::fromSpec(OpBuilder &builder, Location loc, const Spec &spec) {
  const auto setting = [&](const KeyForm &key) {
    return settingAttr(builder, spec, key, builder.getI64Type());
  };
  return create(builder, loc, elementType(builder, spec[key::dtype]), spec[key::headDim],
                spec[key::vHeadDim], setting(key::scale), CacheAttrs(builder, spec).layout,
                setting(key::windowLeft),
                dyn_cast_or_null<FlatSymbolRefAttr>(setting(key::windowRight)),
                setting(key::dropout), learntAttr(builder, spec), spec[key::deterministic]);
}

const OpMods *AttentionBackwardOp::getMods() { return ops::attention_backward::form.mods; }

LogicalResult AttentionBackwardOp::verify() {
  return success(succeeded(verifyLearnt(*this)) && succeeded(verifyRows(*this)) &&
                 succeeded(verifyHeadDim(*this, "v_head_dim", getVHeadDimAttr())) &&
                 succeeded(verifyAttention(*this)));
}

} // namespace lanewise::lw
