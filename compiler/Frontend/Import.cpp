#include "compiler/Frontend/Import.h"

#include "compiler/Frontend/ImportOp.h"

using namespace mlir;

namespace lanewise {
namespace {

using frontend::elementType;

lw::ExtentAttr extentAttr(Builder &builder, const Extent &extent) {
  return builder.getAttr<lw::ExtentAttr>(extent.value, extent.exact);
}

ArrayAttr extentsAttr(Builder &builder, const std::vector<Extent> &extents) {
  SmallVector<Attribute> attrs;
  for (const Extent &extent : extents)
    attrs.push_back(extentAttr(builder, extent));
  return builder.getArrayAttr(attrs);
}

void importDeclarations(OpBuilder &builder, Location loc, const Spec &spec) {
  for (const auto &[name, aux] : spec.aux)
    lw::AuxOp::create(builder, loc, name, elementType(builder, aux.dtype),
                      extentsAttr(builder, aux.shape),
                      aux.strides ? extentsAttr(builder, *aux.strides) : ArrayAttr(),
                      extentAttr(builder, aux.offset), aux.strict);
  for (const auto &[name, fallback] : spec.scalars) {
    Attribute value;
    if (const auto *integer = std::get_if<int64_t>(&fallback))
      value = builder.getI64IntegerAttr(*integer);
    else if (const double real = std::get<double>(fallback); real == static_cast<float>(real))
      value = builder.getF32FloatAttr(static_cast<float>(real));
    else
      value = builder.getF64FloatAttr(real);
    lw::ScalarOp::create(builder, loc, name, value);
  }
}

} // namespace

OwningOpRef<ModuleOp> importSpec(MLIRContext &context, const Spec &spec) {
  context.loadDialect<lw::LwDialect>();
  OpBuilder builder(&context);
  const Location loc = NameLoc::get(builder.getStringAttr(spec.origin));
  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
  builder.setInsertionPointToStart(module->getBody());
  importDeclarations(builder, loc, spec);
  switch (spec.op) {
  case Op::Attention:
    frontend::importAttention(builder, loc, spec);
    break;
  case Op::Append:
    frontend::importAppend(builder, loc, spec);
    break;
  case Op::Merge:
    frontend::importMerge(builder, loc, spec);
    break;
  case Op::StateUpdate:
    frontend::importStateUpdate(builder, loc, spec);
    break;
  case Op::SparseMla:
    frontend::importSparseMla(builder, loc, spec);
    break;
  case Op::SparseMlaPlan:
    frontend::importSparseMlaPlan(builder, loc, spec);
    break;
  }
  return module;
}

} // namespace lanewise
