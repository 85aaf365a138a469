#include "compiler/Frontend/ImportMod.h"
#include "compiler/Frontend/ImportOp.h"

using namespace mlir;

namespace lanewise::frontend {
namespace {

/// A window's side in a mod; empty if it is open. The `&` changes no value that a launch accepts,
/// and shows that 32 bits will do.
std::string sideText(const std::optional<int64_t> &side, const std::string &scalar) {
  if (side)
    return std::to_string(*side);
  return scalar.empty() ? "" : "(" + scalar + " & " + std::to_string(lw::maxExtent - 1) + ")";
}

/// The built-in masks, as the mods they are shorthand for, and then the user's.
std::vector<ModText> masksOf(const Spec &spec) {
  std::vector<ModText> masks;
  if (spec.causal)
    masks.push_back({"causal", "kv <= q_pos"});
  if (const std::string left = sideText(spec.windowLeft, spec.leftScalar); !left.empty())
    masks.push_back({"window", "kv >= q_pos - " + left});
  if (const std::string right = sideText(spec.windowRight, spec.rightScalar); !right.empty())
    masks.push_back({"window", "kv <= q_pos + " + right});
  if (!spec.maskMod.empty())
    masks.push_back({formOf(ModKind::Mask).key, spec.maskMod});
  return masks;
}

} // namespace

void importAttention(OpBuilder &builder, Location loc, const Spec &spec) {
  const CacheAttrs cache(builder, spec);
  const Attribute left = spec.windowLeft ? builder.getI64IntegerAttr(*spec.windowLeft) : nullptr;
  auto attention = lw::AttentionOp::create(
      builder, loc, elementType(builder, spec.dtype), spec.headDim, spec.vHeadDim,
      scaleAttr(builder, spec), cache.layout, settingAttr(builder, spec.leftScalar, left),
      cast_or_null<FlatSymbolRefAttr>(settingAttr(builder, spec.rightScalar, {})), cache.pageSize,
      cache.kvDType);
  importRegion(attention.getMask(), ModKind::Mask, masksOf(spec), spec);
  if (!spec.scoreMod.empty())
    importRegion(attention.getScore(), ModKind::Score,
                 ModText{formOf(ModKind::Score).key, spec.scoreMod}, spec);
}

} // namespace lanewise::frontend
