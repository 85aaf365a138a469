#include "compiler/Frontend/ImportMod.h"
#include "compiler/Frontend/ImportOp.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace lanewise::frontend {
namespace {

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

void importAttention(OpBuilder &builder, Location loc, const Spec &spec) {
  const CacheAttrs cache(builder, spec);
  auto attention = lw::AttentionOp::create(
      builder, loc, elementType(builder, spec.dtype), spec.headDim, spec.vHeadDim,
      APFloat(spec.scale), cache.layout,
      spec.windowLeft ? builder.getI64IntegerAttr(*spec.windowLeft) : IntegerAttr(), cache.pageSize,
      cache.kvDType);
  importRegion(attention.getMask(), ModKind::Mask, masksOf(spec), spec);
  if (!spec.scoreMod.empty())
    importRegion(attention.getScore(), ModKind::Score,
                 ModText{keyOf(ModKind::Score), spec.scoreMod}, spec);
}

} // namespace lanewise::frontend
