// The op of a spec, and what a .mlir file is held to.
#include "templates/Append/Op.h"

#include "dialects/Lw/Verifiers.h"
#include "templates/Kit/Spec/Attributes.h"

#define GET_OP_CLASSES
#include "templates/Append/Op.cpp.inc"

using namespace mlir;

namespace lanewise::lw {

Operation *AppendOp::fromSpec(OpBuilder &builder, Location loc, const Spec &spec) {
  const CacheAttrs cache(builder, spec);
  RotaryAttr rotary;
  if (const auto pairing = spec[ops::append::rotary]) // The two enums are in one order.
    rotary = builder.getAttr<RotaryAttr>(static_cast<Rotary>(*pairing));
  return create(builder, loc, elementType(builder, spec[key::dtype]), spec[key::headDim],
                spec[key::vHeadDim], cache.layout, cache.pageSize, cache.kvDType, rotary);
}

LogicalResult AppendOp::verify() {
  if (failed(verifyRows(*this)) || failed(verifyCache(*this)))
    return failure();
  if (getLayout() == Layout::Packed && !getPageSize())
    return emitOpError("is packed, so it needs a page_size");
  if (getRotary() && getHeadDim() < rotaryStep)
    return emitOpError("rotary needs a head_dim of at least ") << rotaryStep;
  return success();
}

} // namespace lanewise::lw
