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
  SmallVector<Attribute> learnt;
  for (const std::string &name : learntTensors(spec))
    learnt.push_back(FlatSymbolRefAttr::get(builder.getContext(), name));
  return create(builder, loc, elementType(builder, spec[key::dtype]), spec[key::headDim],
                spec[key::vHeadDim], setting(key::scale), CacheAttrs(builder, spec).layout,
                setting(key::windowLeft),
                dyn_cast_or_null<FlatSymbolRefAttr>(setting(key::windowRight)),
                setting(key::dropout), builder.getArrayAttr(learnt), spec[key::deterministic]);
}

const OpMods *AttentionBackwardOp::getMods() { return ops::attention_backward::form.mods; }

LogicalResult AttentionBackwardOp::verify() {
  Operation *module = (*this)->getParentOp();
  for (const FlatSymbolRefAttr name : getLearnt().getAsRange<FlatSymbolRefAttr>()) {
    auto aux = SymbolTable::lookupNearestSymbolFrom<AuxOp>(module, name);
    if (!aux || !isa<FloatType>(aux.getElement()) || llvm::count(getLearnt(), name) > 1)
      return emitOpError("learns ") << name << ", which must be an lw.aux of floats, named once";
    if (SymbolTable::lookupSymbolIn(aux->getParentOp(), "d_" + name.getValue().str()))
      return emitOpError("learns ") << name << ", but its gradient's name is taken";
  }
  return success(succeeded(verifyRows(*this)) &&
                 succeeded(verifyHeadDim(*this, "v_head_dim", getVHeadDimAttr())) &&
                 succeeded(verifyAttention(*this)));
}

} // namespace lanewise::lw
