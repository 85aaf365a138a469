// The op of a spec, and what a .mlir file is held to.
#include "templates/Attention/Op.h"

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
                cache.pageSize, cache.kvDType, settingAttr(builder, spec, key::dropout));
}

const OpMods *AttentionOp::getMods() { return ops::attention::form.mods; }

LogicalResult AttentionOp::verify() {
  if (getDropout() && (getPageSize() || getKvDtype()))
    return emitOpError("has dropout, so it takes no page_size and no kv_dtype");
  return success(succeeded(verifyRows(*this)) && succeeded(verifyCache(*this)) &&
                 succeeded(verifyAttention(*this)));
}

} // namespace lanewise::lw
