#include "compiler/Frontend/Declarations.h"
#include "compiler/Frontend/Keys.h"
#include "compiler/Frontend/Ops/OpForm.h"
#include "dialects/Lw/Limits.h"

#include <nlohmann/json.hpp>

namespace lanewise::frontend {
namespace {

constexpr auto keys = std::to_array<std::string_view>(
    {"op", "cmp_ratio", "ori_mask_mode", "cmp_mask_mode", "ori_win_left", "ori_win_right",
     "layout_q", "layout_kv", "scalars", "dtype", "head_dim", "v_head_dim", "softmax_scale",
     "score_mod", "aux", "example"});
/// Up to `scalars`: those that decide which keys a query sees.
constexpr auto planKeys = std::span(keys).first<9>();
constexpr auto exampleSizes = std::to_array<std::string_view>(
    {"batch", "q_heads", "q_len", "kv_len", "ori_page_size", "cmp_page_size", "has_ori_kv",
     "has_cmp_kv", "ori_topk", "cmp_topk"});
/// By MlaLayout. Queries take the first two.
constexpr auto layouts = std::to_array<std::string_view>({"BSND", "TND", "PA_BBND"});

MlaLayout readLayout(const JsonField &field, std::span<const std::string_view> allowed) {
  field.requireOneOf(allowed);
  return static_cast<MlaLayout>(std::ranges::find(layouts, field.string()) - layouts.begin());
}

int readMode(const JsonField &field, std::initializer_list<int> modes, std::string_view rule) {
  const std::optional<int64_t> mode = field.wholeNumber();
  if (!mode || std::ranges::find(modes, *mode) == modes.end())
    field.failWanting(rule);
  return static_cast<int>(*mode);
}

/// A side that reaches past the longest sequence is open.
int readWindowSide(const JsonField &field, const Spec &spec, std::string &scalar) {
  scalar = readScalarName(field, spec, /*isFloat=*/false);
  if (!scalar.empty())
    return -1;
  const std::optional<int64_t> reach = field.wholeNumber();
  if (!reach || *reach < -1)
    field.failWanting("an integer from 0, or -1 for an open side");
  return *reach < lw::maxExtent ? static_cast<int>(*reach) : -1;
}

void readReach(const JsonField &root, Spec &spec) {
  MlaSpec &mla = spec.mla;
  readDeclarations(root, lw::mlaNames, spec);
  if (const auto layout = root.find("layout_q"))
    mla.layoutQ = readLayout(*layout, std::span(layouts).first(2));
  if (const auto layout = root.find("layout_kv"))
    mla.layoutKv = readLayout(*layout, layouts);
  if (const auto ratio = root.find("cmp_ratio"))
    mla.cmpRatio = static_cast<int>(ratio->integer(1, lw::maxExtent));
  if (const auto mode = root.find("ori_mask_mode"))
    mla.oriMaskMode = readMode(*mode, {0, 3, 4}, "0 (no mask), 3 (causal) or 4 (a window)");
  if (const auto mode = root.find("cmp_mask_mode"))
    mla.cmpMaskMode = readMode(*mode, {0, 3}, "0 (no mask) or 3 (causal)");
  if (const auto side = root.find("ori_win_left"))
    mla.oriWinLeft = readWindowSide(*side, spec, spec.leftScalar);
  if (const auto side = root.find("ori_win_right"))
    mla.oriWinRight = readWindowSide(*side, spec, spec.rightScalar);
  // Only mode 4 has a window, so in the others its sides must not tell two specs apart.
  if (mla.oriMaskMode != 4) {
    mla.oriWinLeft = mla.oriWinRight = -1;
    spec.leftScalar = spec.rightScalar = "";
  }
}

void writeReach(const Spec &spec, nlohmann::json &json) {
  const MlaSpec &mla = spec.mla;
  json["layout_q"] = layouts.at(static_cast<size_t>(mla.layoutQ));
  json["layout_kv"] = layouts.at(static_cast<size_t>(mla.layoutKv));
  json["cmp_ratio"] = mla.cmpRatio;
  json["ori_mask_mode"] = mla.oriMaskMode;
  json["cmp_mask_mode"] = mla.cmpMaskMode;
  const auto side = [](int reach, const std::string &scalar) {
    return scalar.empty() ? nlohmann::json(reach) : nlohmann::json(scalar);
  };
  json["ori_win_left"] = side(mla.oriWinLeft, spec.leftScalar);
  json["ori_win_right"] = side(mla.oriWinRight, spec.rightScalar);
  writeDeclarations(spec, json);
}

void readLatent(const JsonField &root, Spec &spec) {
  spec.kvDType = spec.dtype = readDType(root.require("dtype"), floatDTypes);
  const JsonField headDim = root.require("head_dim");
  const std::optional<int64_t> columns = headDim.wholeNumber();
  if (!columns || !lw::isLatentDim(*columns))
    headDim.failWanting(lw::latentRule);
  spec.headDim = static_cast<int>(*columns);
  spec.vHeadDim = std::min(spec.headDim, 512) / 128 * 128;
  if (const auto vHeadDim = root.find("v_head_dim")) {
    const std::optional<int64_t> values = vHeadDim->wholeNumber();
    if (!values || !lw::isLatentValueDim(*values, spec.headDim))
      vHeadDim->failWanting(lw::latentValueRule);
    spec.vHeadDim = static_cast<int>(*values);
  }
}

void read(const JsonField &root, Spec &spec) {
  readLatent(root, spec);
  readReach(root, spec);
  readScale(root, "softmax_scale", spec);
  readExample(root, exampleSizes, spec);
  spec.scoreMod = readMod(root, ModKind::Score, spec);
}

void write(const Spec &spec, nlohmann::json &json) {
  writeRows(spec, json);
  writeReach(spec, json);
  json["v_head_dim"] = spec.vHeadDim;
  writeScale(spec, "softmax_scale", json);
  writeMod(ModKind::Score, spec.scoreMod, json);
}

} // namespace

constexpr OpForm sparseMlaForm{Op::SparseMla, "sparse_mla", keys, read, write};
constexpr OpForm sparseMlaPlanForm{Op::SparseMlaPlan, "sparse_mla_metadata", planKeys, readReach,
                                   writeReach};

} // namespace lanewise::frontend
