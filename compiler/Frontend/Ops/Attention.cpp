#include "compiler/Frontend/Declarations.h"
#include "compiler/Frontend/Keys.h"
#include "compiler/Frontend/Ops/OpForm.h"
#include "dialects/Lw/Limits.h"

#include <nlohmann/json.hpp>

#include <cmath>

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
  spec.windowLeft = readWindowSide(sides[0]);
  spec.windowRight = readWindowSide(sides[1]);
}

void read(const JsonField &root, Spec &spec) {
  readRows(root, spec);
  readCache(root, spec);
  const auto scale = root.find("scale");
  spec.scale = scale ? scale->real() : 1 / std::sqrt(spec.headDim);
  if (const auto causal = root.find("causal"))
    spec.causal = causal->boolean();
  if (const auto window = root.find("window"))
    readWindow(*window, spec);
  readDeclarations(root, lw::attentionNames, spec);
  readExample(root, sequenceSizes, spec);
  spec.maskMod = readMod(root, ModKind::Mask, spec);
  spec.scoreMod = readMod(root, ModKind::Score, spec);
}

Json sideToJson(const std::optional<int64_t> &side) { return side ? Json(*side) : Json(); }

void write(const Spec &spec, Json &json) {
  writeRows(spec, json);
  writeCache(spec, json);
  writeDeclarations(spec, json);
  json["scale"] = spec.scale;
  json["causal"] = spec.causal;
  json["window"] = Json::array({sideToJson(spec.windowLeft), sideToJson(spec.windowRight)});
  writeMod(ModKind::Mask, spec.maskMod, json);
  writeMod(ModKind::Score, spec.scoreMod, json);
}

} // namespace

constexpr OpForm attentionForm{Op::Attention, "attention", keys, read, write};

} // namespace lanewise::frontend
