#include "compiler/Frontend/Import.h"

#include "compiler/Frontend/ImportMod.h"
#include "dialects/Lw/Lw.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace lanewise {
namespace {

using frontend::ModKind;
using frontend::ModType;

Type elementType(Builder &builder, DType dtype) {
  switch (dtype) {
  case DType::Bool:
    return builder.getI1Type();
  case DType::U8:
    return builder.getIntegerType(8, /*isSigned=*/false);
  case DType::F8E4M3:
    return builder.getType<Float8E4M3FNType>();
  case DType::F16:
    return builder.getF16Type();
  case DType::BF16:
    return builder.getBF16Type();
  case DType::F32:
    return builder.getF32Type();
  default:
    return builder.getIntegerType(8 * bytesOf(dtype));
  }
}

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
                      extentAttr(builder, aux.offset));
  for (const auto &[name, fallback] : spec.scalars) {
    Attribute value;
    if (const auto *integer = std::get_if<int64_t>(&fallback))
      value = builder.getI64IntegerAttr(*integer);
    else
      value = builder.getF32FloatAttr(static_cast<float>(std::get<double>(fallback)));
    lw::ScalarOp::create(builder, loc, name, value);
  }
}

/// A mod's text, and the name it has in locations.
struct ModText {
  std::string_view file;
  std::string text;
};

/// The built-in masks, as the mods they are shorthand for, and then the user's.
std::vector<ModText> masksOf(const Spec &spec) {
  std::vector<ModText> masks;
  if (spec.causal)
    masks.push_back({"causal", "kv <= q_pos"});
  if (spec.windowLeft)
    masks.push_back({"window", "kv >= q_pos - " + std::to_string(*spec.windowLeft)});
  if (spec.windowRight)
    masks.push_back({"window", "kv <= q_pos + " + std::to_string(*spec.windowRight)});
  if (!spec.maskMod.empty())
    masks.push_back({keyOf(ModKind::Mask), spec.maskMod});
  return masks;
}

/// Fills a region with the conjunction of `mods`, of which a score region has one.
void importRegion(Region &region, ModKind kind, ArrayRef<ModText> mods, const Spec &spec) {
  if (mods.empty())
    return;
  OpBuilder builder(region.getContext());
  const Location loc = region.getLoc();
  Block *block = builder.createBlock(&region);
  while (block->getNumArguments() < lw::ModArg::Score)
    block->addArgument(builder.getI64Type(), loc);
  if (kind == ModKind::Score)
    block->addArgument(builder.getF32Type(), loc);
  const ModType type = kind == ModKind::Score ? ModType::Float : ModType::Bool;
  Value result;
  for (const ModText &mod : mods) {
    const Value value = importMod(builder, parseMod(mod.text, kind, spec), type, mod.file);
    result = result ? arith::AndIOp::create(builder, loc, result, value) : value;
  }
  lw::YieldOp::create(builder, loc, result);
}

} // namespace

OwningOpRef<ModuleOp> importSpec(MLIRContext &context, const Spec &spec) {
  context.loadDialect<lw::LwDialect>();
  OpBuilder builder(&context);
  const Location loc = NameLoc::get(builder.getStringAttr(spec.origin));
  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
  builder.setInsertionPointToStart(module->getBody());
  importDeclarations(builder, loc, spec);
  auto attention = lw::AttentionOp::create(
      builder, loc, elementType(builder, spec.dtype), spec.headDim, spec.vHeadDim,
      APFloat(spec.scale), spec.layout == Layout::Bshd ? lw::Layout::Bshd : lw::Layout::Bhsd,
      spec.windowLeft ? builder.getI64IntegerAttr(*spec.windowLeft) : IntegerAttr(), IntegerAttr(),
      TypeAttr());
  importRegion(attention.getMask(), ModKind::Mask, masksOf(spec), spec);
  if (!spec.scoreMod.empty())
    importRegion(attention.getScore(), ModKind::Score,
                 ModText{keyOf(ModKind::Score), spec.scoreMod}, spec);
  return module;
}

} // namespace lanewise
