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
  const auto block = [&](const KeyForm &key) {
    return cast_or_null<IntegerAttr>(settingAttr(builder, spec, key, builder.getI32Type()));
  };
  return create(builder, loc, elementType(builder, spec[key::dtype]), spec[key::headDim],
                spec[key::vHeadDim], settingAttr(builder, spec, key::scale), cache.layout,
                side(key::windowLeft), dyn_cast_or_null<FlatSymbolRefAttr>(side(key::windowRight)),
                cache.pageSize, cache.kvDType, settingAttr(builder, spec, key::dropout),
                block(ops::attention::keyBlock), block(ops::attention::queryBlock),
                isFp8(spec) ? cache.kvDType : TypeAttr(), block(key::scaleBlock));
}

const OpMods *AttentionOp::getMods() { return ops::attention::form.mods; }

LogicalResult AttentionOp::verify() {
  if (getDropout() && (getPageSize() || getKvDtype()))
    return emitOpError("has dropout, so it takes no page_size and no kv_dtype");
  if (getKeyBlock() ? getDropout().has_value() : getQueryBlock().has_value())
    return emitOpError("takes a key_block only without dropout, and a query_block only with one");
  if (getQDtype() && (getQDtype() != getKvDtype() || getKeyBlock() ||
                      (getHeadDim() | getVHeadDim()) % fp8HeadStep != 0))
    return emitOpError(
        "takes a q_dtype only as its kv_dtype, with no key_block, and with head dims "
        "that are multiples of 16");
  if (const std::optional<uint32_t> block = getScaleBlock();
      block && !(getQDtype() && isScaleBlock(*block)))
    return emitOpError("takes a scale_block only with a q_dtype, and as ") << scaleBlockRule;
  if (getQueryBlock() && getLayout() == Layout::Packed)
    return emitOpError("is packed, so it takes no query_block");
  return success(succeeded(verifyCount(*this, "key_block", getKeyBlockAttr(), maxListBlock)) &&
                 succeeded(verifyCount(*this, "query_block", getQueryBlockAttr(), maxListBlock)) &&
                 succeeded(verifyRows(*this)) && succeeded(verifyCache(*this)) &&
                 succeeded(verifyAttention(*this)));
}

} // namespace lanewise::lw
