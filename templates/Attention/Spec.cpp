#include "templates/Attention/Spec.h"

namespace lanewise::ops::attention {
namespace {

using namespace key;

constexpr auto keys = listOf(dtype, headDim, vHeadDim, layout, pageSize, kvDType, aux, scalars,
                             scale, causal, windowLeft, windowRight, dropout, keyBlock, queryBlock,
                             qDType, scaleBlock, example, maskMod, scoreMod);
constexpr std::array modForms = {lw::maskMod, lw::scoreMod};
constexpr auto arguments =
    names("q", "k", "v", "out", "lse", "sinks", "kv_lens", "block_table", "cu_seqlens_q",
          "cu_seqlens_kv", "k_scale", "v_scale", "max_seqlen_q", "max_seqlen_kv", "partition_size");
constexpr lw::OpMods mods{modForms, lw::scoreNames, lw::scoreAxes, arguments};
constexpr std::array ownFields = {decode, narrow};

std::optional<OpForm::Fault> settleFp8(const Spec &spec) {
  if (!isFp8(spec))
    return spec[scaleBlock]
               ? std::optional<OpForm::Fault>({"scale_block", "needs a q_dtype of 'e4m3'"})
               : std::nullopt;
  if (spec[kvDType] != DType::F8E4M3)
    return {{"q_dtype", "is 'e4m3', so kv_dtype must be too"}};
  if (spec[headDim] % lw::fp8HeadStep != 0 || spec[vHeadDim] % lw::fp8HeadStep != 0)
    return {{"q_dtype", "is 'e4m3', so the head dims must be multiples of 16"}};
  if (spec[keyBlock])
    return {{"q_dtype", "cannot be 'e4m3' with key lists"}};
  if (spec.aux.contains("q_scale") || spec.scalars.contains("q_scale"))
    return {{"q_dtype", "takes the tensor 'q_scale', so nothing else may have that name"}};
  return {};
}

std::optional<OpForm::Fault> settle(Spec &spec) {
  if (std::optional<OpForm::Fault> fault = settleFp8(spec))
    return fault;
  if (std::optional<OpForm::Fault> fault = settleDropout(spec))
    return fault;
  if (spec[queryBlock] && !spec[keyBlock])
    return {{"query_block", "is for key lists, so it needs 'key_block'"}};
  if (spec[queryBlock] == 1)
    spec.set(queryBlock, {});
  if (spec[queryBlock] && spec[layout] == Layout::Packed)
    return {{"query_block", "must be 1 in a packed batch"}};
  if (spec[keyBlock] && hasDropout(spec))
    return {{"key_block", "is for inference, so it takes no dropout"}};
  if (spec[keyBlock] && (spec.aux.contains("indices") || spec.scalars.contains("indices")))
    return {{"key_block", "takes the tensor 'indices', so nothing else may have that name"}};
  return {};
}

std::vector<Round> roundsOf(const Spec &spec, bool cpu, bool decodes) {
  if (spec[keyBlock])
    return {product(oneOf("rows", {16, 32, 64, 128}), oneOf("cols", {32, 64, 128}))};
  std::vector<Round> rounds;
  // A decode variant's rows decide which shapes it takes, so they stay.
  if (decodes) {
    rounds = {oneOf("cols", {32, 64, 96, 128, 192, 256})};
  } else if (cpu) {
    rounds = {product(oneOf("rows", {32, 64, 128}), oneOf("cols", {32, 64, 128}))};
  } else {
    const Round rows = {{{"rows", 64}, {"baton", 0}}, {{"rows", 128}}, {{"rows", 192}}};
    rounds = {product(rows, oneOf("cols", {64, 80, 96, 112, 128, 160, 176, 192})),
              {{{"baton", 0}}, {{"overlap", 0}, {"baton", 0}}, {{"query_stages", 1}}}};
  }
  if (!cpu)
    rounds.push_back(oneOf("stages", {1, 2, 3, 4}));
  if (decodes || spec[layout] == Layout::Packed || spec[pageSize])
    rounds.push_back(oneOf("waves", {1, 2, 4, 8, 16, 32}));
  return rounds;
}

} // namespace

constexpr OpForm form{.name = "attention",
                      .mnemonic = "attention",
                      .keys = keys,
                      .mods = &mods,
                      .settle = settle,
                      .textsOf = withBuiltInMasks,
                      .rounds = roundsOf,
                      .ownFields = ownFields};

} // namespace lanewise::ops::attention
