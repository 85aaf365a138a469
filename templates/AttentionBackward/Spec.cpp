#include "templates/AttentionBackward/Spec.h"

namespace lanewise::ops::attention_backward {
namespace {

using namespace key;

constexpr auto keys =
    listOf(dtype, headDim, vHeadDim, layout, aux, scalars, scale, causal, windowLeft, windowRight,
           dropout, deterministic, frozen, example, maskMod, scoreMod);

constexpr std::array modForms = {lw::maskMod, lw::scoreMod};
constexpr auto arguments =
    names("q", "k", "v", "out", "lse", "sinks", "d_q", "d_k", "d_v", "d_out", "d_lse", "d_sinks",
          "kv_lens", "cu_seqlens_q", "cu_seqlens_kv", "max_seqlen_q", "max_seqlen_kv");
constexpr lw::OpMods mods{modForms, lw::scoreNames, lw::scoreAxes, arguments};

std::optional<OpForm::Fault> settle(Spec &spec) {
  if (const auto fault = settleGradientNames(spec))
    return fault;
  spec.set(kvDType, spec.stated(dtype));
  return settleDropout(spec);
}

std::vector<Round> roundsOf(const Spec &, bool cpu, bool) {
  const Round tiles = product(oneOf("rows", {32, 64, 128}), oneOf("cols", {32, 64, 128}));
  if (cpu)
    return {tiles};
  return {product(tiles, oneOf("overlap", {0, 1, 2})), oneOf("stages", {1, 2, 3}),
          oneOf("writers", {0, 1, 2})};
}

} // namespace

constexpr OpForm form{.name = "attention_backward",
                      .mnemonic = "attention_backward",
                      .keys = keys,
                      .mods = &mods,
                      .settle = settle,
                      .textsOf = withBuiltInMasks,
                      .rounds = roundsOf};

} // namespace lanewise::ops::attention_backward
