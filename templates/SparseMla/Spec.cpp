#include "templates/SparseMla/Spec.h"

namespace lanewise::ops::sparse_mla {
namespace {

using key::names;

constexpr KeyForm headDim{.name = key::headDim.name,
                          .type = Type::Integer,
                          .accepts = [](int64_t dim, const Spec &) { return lw::isLatentDim(dim); },
                          .rule = lw::latentRule};
constexpr KeyForm vHeadDim{
    .name = key::vHeadDim.name,
    .type = Type::Integer,
    .fallback = [](const Spec &spec) -> KeyValue {
      return int64_t{std::min(spec[key::headDim], 512) / 128} * 128;
    },
    .accepts = [](int64_t dim,
                  const Spec &spec) { return lw::isLatentValueDim(dim, spec[key::headDim]); },
    .rule = lw::latentValueRule};
constexpr KeyForm scale{.name = "softmax_scale",
                        .type = Type::Scale,
                        .fallback = key::scale.fallback,
                        .slot = key::scale.name};
constexpr auto sizes = names("batch", "q_heads", "q_len", "kv_len", "ori_page_size",
                             "cmp_page_size", "has_ori_kv", "has_cmp_kv", "ori_topk", "cmp_topk");
constexpr KeyForm example{"example", Type::Example, key::absent, sizes};

constexpr auto keys = key::listOf(key::dtype, headDim, vHeadDim, key::aux, key::scalars, layoutQ,
                                  layoutKv, cmpRatio, oriMaskMode, cmpMaskMode, oriWinLeft,
                                  oriWinRight, scale, kvFormat, statistics, example, key::scoreMod);
constexpr auto planKeys = std::span(keys).subspan(4, 8);

constexpr std::array modForms = {lw::scoreMod};
constexpr auto arguments =
    names("q", "ori_kv", "cmp_kv", "out", "lse", "sinks", "metadata", "ori_sparse_indices",
          "cmp_sparse_indices", "ori_topk_length", "cmp_topk_length", "ori_block_table",
          "cmp_block_table", "cu_seqlens_q", "cu_seqlens_ori_kv", "cu_seqlens_cmp_kv", "seqused_q",
          "seqused_ori_kv", "seqused_cmp_kv", "cmp_residual_kv");
constexpr lw::OpMods mods{modForms, lw::scoreNames, lw::scoreAxes, arguments,
                          /*lanesCountUp=*/false};
constexpr lw::OpMods planMods{{}, lw::scoreNames, lw::scoreAxes, arguments};

/// Only mode 4 has a window, so in the others its sides must not tell two specs apart.
std::optional<OpForm::Fault> settle(Spec &spec) {
  if (spec[oriMaskMode] != 4)
    for (const KeyForm *side : {&oriWinLeft, &oriWinRight})
      spec.set(*side, {});
  if (const std::optional<int> format = spec[kvFormat]) {
    const int cols = lw::quantisedLatents[*format].cols;
    if (spec[key::dtype] != DType::BF16 || spec[key::headDim] != cols ||
        spec[layoutKv] != MlaLayout::PaBbnd)
      return {{"kv_format", "needs the dtype 'bf16', a head_dim of " + std::to_string(cols) +
                                " and the layout_kv 'PA_BBND'"}};
  }
  for (const std::string name : lw::statisticNames)
    if (spec[statistics] && (spec.aux.contains(name) || spec.scalars.contains(name)))
      return {
          {"statistics", "takes the tensor '" + name + "', so nothing else may have that name"}};
  return {};
}

std::vector<Round> roundsOf(const Spec &, bool cpu, bool) {
  const Round cols = oneOf("cols", {16, 32, 48, 64, 80, 96, 128});
  if (cpu)
    return {cols};
  return {product(cols, oneOf("stages", {2, 3, 4})),
          product(oneOf("weight_stages", {1, 2, 3}), oneOf("overlap", {0, 1}))};
}

} // namespace

constexpr OpForm form{.name = "sparse_mla",
                      .mnemonic = "sparse_mla",
                      .keys = keys,
                      .mods = &mods,
                      .settle = settle,
                      .rounds = roundsOf};

} // namespace lanewise::ops::sparse_mla

constexpr lanewise::OpForm lanewise::ops::sparse_mla_plan::form{
    "sparse_mla_metadata", "sparse_mla_plan", sparse_mla::planKeys, &sparse_mla::planMods,
    sparse_mla::settle};
