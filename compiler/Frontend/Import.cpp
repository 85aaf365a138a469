#include "compiler/Frontend/Import.h"

#include "compiler/Frontend/ImportMod.h"
#include "templates/Kit/Spec/Attributes.h"
#include "templates/Ops.h"

using namespace mlir;

namespace lanewise {
namespace {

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

std::vector<ModText> textsOf(const Spec &spec, const lw::ModForm &mod) {
  if (spec.op->textsOf)
    return spec.op->textsOf(spec, mod);
  if (spec.textOf(mod).empty())
    return {};
  return {{mod.key, spec.textOf(mod)}};
}

} // namespace

void loadOps(MLIRContext &context) {
  DialectRegistry registry;
  registerOps(registry);
  context.appendDialectRegistry(registry);
  context.loadDialect<lw::LwDialect>();
}

OwningOpRef<ModuleOp> importSpec(MLIRContext &context, const Spec &spec) {
  loadOps(context);
  OpBuilder builder(&context);
  const Location loc = NameLoc::get(builder.getStringAttr(spec.origin));
  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
  builder.setInsertionPointToStart(module->getBody());
  importDeclarations(builder, loc, spec);
  const OperationName name("lw." + std::string(spec.op->mnemonic), &context);
  Operation *op = name.getInterface<lw::Launched>()->fromSpec(builder, loc, spec);
  if (const lw::OpMods *mods = spec.op->mods)
    for (const auto &[form, region] : llvm::zip_first(mods->forms, op->getRegions()))
      frontend::importRegion(region, form, textsOf(spec, form), spec);
  return module;
}

} // namespace lanewise
