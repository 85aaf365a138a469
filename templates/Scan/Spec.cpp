#include "templates/Scan/Spec.h"

namespace lanewise::ops::scan {
namespace {

using key::names;

constexpr auto sizes = names("batch", "heads", "groups", "q_len");
constexpr KeyForm example{"example", Type::Example, key::absent, sizes};
constexpr auto forwardKeys = key::listOf(
    key::dtype, headDim, key::vHeadDim, decay, update, qkL2norm, gDType, betaDType, stateDType,
    stateVFirst, key::aux, key::scalars, key::scale, example, gateMod, stepMod, outputMod);
constexpr auto backwardKeys =
    key::listOf(key::dtype, headDim, key::vHeadDim, decay, update, qkL2norm, gDType, betaDType,
                stateDType, stateVFirst, key::aux, key::scalars, key::scale, key::frozen, example,
                gateMod, stepMod, outputMod);

constexpr auto modNames = names("b", "t", "h", "d", "g", "beta", "y", "z", "v", "inf");
constexpr auto axes =
    std::to_array<lw::Axes>({lw::BatchAxis, lw::QueryAxis, lw::HeadAxis, lw::LaneAxis});
constexpr auto modForms = std::to_array<lw::ModForm>(
    {{gateMod.name, "gate", "a gate mod", std::span(modNames).subspan(4, 1)},
     {stepMod.name, "step", "a step mod", std::span(modNames).subspan(5, 1)},
     {outputMod.name, "output", "an output mod", std::span(modNames).subspan(6, 3)}});
constexpr auto arguments =
    names("q", "k", "out", "cu_seqlens", "initial_state", "final_state", "state_batch_indices",
          "dst_state_batch_indices", "num_accepted_tokens", "d_out", "d_final_state", "d_q", "d_k",
          "d_v", "d_g", "d_beta", "d_z", "d_initial_state");
constexpr lw::OpMods mods{modForms, modNames, axes, arguments};

std::optional<OpForm::Fault> settle(Spec &spec) {
  if (spec[decay] == Decay::None && !spec[gateMod].empty())
    return {{"gate_mod", "needs a 'decay' by head or by channel"}};
  return {};
}

std::optional<OpForm::Fault> settleBackward(Spec &spec) {
  if (const auto fault = settleGradientNames(spec))
    return fault;
  return settle(spec);
}

std::vector<ModText> textsOf(const Spec &spec, const lw::ModForm &mod) {
  return {{mod.key, spec.textOf(mod).empty() ? std::string(mod.floats[0]) : spec.textOf(mod)}};
}

std::string describe(const Spec &spec) {
  return ", state " + std::to_string(spec[headDim]) + "x" + std::to_string(spec[key::vHeadDim]) +
         ", decay " + std::string(decays.at(static_cast<size_t>(spec[decay]))) + ", " +
         std::string(updates.at(static_cast<size_t>(spec[update]))) + " update";
}

std::vector<Round> roundsOf(const Spec &, bool cpu, bool) {
  const Round segments = oneOf("segments", {1, 2, 4, 8, 16});
  if (cpu)
    return {segments};
  return {product(oneOf("stages", {1, 2, 3}), oneOf("residents", {1, 2})), segments};
}

} // namespace

std::array<std::string, 3> modTexts(const Spec &spec) {
  std::array<std::string, 3> texts;
  std::ranges::transform(modForms, texts.begin(),
                         [&](const lw::ModForm &mod) { return textsOf(spec, mod)[0].text; });
  return texts;
}

constexpr OpForm form{"scan", "scan", forwardKeys, &mods, settle, textsOf, describe, roundsOf};

} // namespace lanewise::ops::scan

namespace lanewise::ops::scan_backward {

constexpr OpForm form{"scan_backward",      "scan_backward", scan::backwardKeys, &scan::mods,
                      scan::settleBackward, scan::textsOf,   scan::describe,     scan::roundsOf};

} // namespace lanewise::ops::scan_backward
