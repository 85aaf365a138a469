#include "compiler/Frontend/Declarations.h"
#include "compiler/Frontend/Keys.h"
#include "compiler/Frontend/Ops/OpForm.h"
#include "dialects/Lw/Limits.h"

#include <nlohmann/json.hpp>

namespace lanewise::frontend {
namespace {

using Json = nlohmann::json;

constexpr auto keys = std::to_array<std::string_view>(
    {"op", "dtype", "head_dim", "v_head_dim", "scale", "causal", "window", "layout", "page_size",
     "kv_dtype", "mask_mod", "score_mod", "aux", "scalars", "example"});

/// A side that reaches past the longest sequence is open.
std::optional<int64_t> readWindowSide(const JsonField &field) {
  if (field.json().is_null())
    return std::nullopt;
  const std::optional<int64_t> reach = field.wholeNumber();
  if (!reach || *reach < 0)
    field.failWanting("an integer from 0, or null for an open side");
  return *reach < lw::maxExtent ? reach : std::nullopt;
}

void readWindow(const JsonField &field, Spec &spec) {
  if (!field.json().is_array() || field.json().size() != 2)
    field.failWanting("[left, right]");
  const std::vector<JsonField> sides = field.elements();
  spec.leftScalar = readScalarName(sides[0], spec, /*isFloat=*/false);
  spec.rightScalar = readScalarName(sides[1], spec, /*isFloat=*/false);
  if (spec.leftScalar.empty())
    spec.windowLeft = readWindowSide(sides[0]);
  if (spec.rightScalar.empty())
    spec.windowRight = readWindowSide(sides[1]);
}

void read(const JsonField &root, Spec &spec) {
  readRows(root, spec);
  readCache(root, spec);
  readDeclarations(root, lw::attentionNames, spec);
  readScale(root, "scale", spec);
  if (const auto causal = root.find("causal"))
    spec.causal = causal->boolean();
  if (const auto window = root.find("window"))
    readWindow(*window, spec);
  readExample(root, sequenceSizes, spec);
  spec.maskMod = readMod(root, ModKind::Mask, spec);
  spec.scoreMod = readMod(root, ModKind::Score, spec);
}

Json sideToJson(const std::optional<int64_t> &side, const std::string &scalar) {
  if (side)
    return *side;
  return scalar.empty() ? Json() : Json(scalar);
}

void write(const Spec &spec, Json &json) {
  writeRows(spec, json);
  writeCache(spec, json);
  writeDeclarations(spec, json);
  writeScale(spec, "scale", json);
  json["causal"] = spec.causal;
  json["window"] = Json::array({sideToJson(spec.windowLeft, spec.leftScalar),
                                sideToJson(spec.windowRight, spec.rightScalar)});
  writeMod(ModKind::Mask, spec.maskMod, json);
  writeMod(ModKind::Score, spec.scoreMod, json);
}

} // namespace

constexpr OpForm attentionForm{Op::Attention, "attention", keys, read, write};

} // namespace lanewise::frontend
