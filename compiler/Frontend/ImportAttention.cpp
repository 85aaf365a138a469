#include "compiler/Frontend/ImportMod.h"
#include "compiler/Frontend/ImportOp.h"

using namespace mlir;

namespace lanewise::frontend {
namespace {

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
    masks.push_back({formOf(ModKind::Mask).key, spec.maskMod});
  return masks;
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
                 ModText{formOf(ModKind::Score).key, spec.scoreMod}, spec);
}

} // namespace lanewise::frontend
