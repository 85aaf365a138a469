#include "templates/StateUpdate/Spec.h"

namespace lanewise::ops::state_update {
namespace {

using key::names;

constexpr auto sizes = names("batch", "heads", "groups");
constexpr KeyForm example{"example", Type::Example, key::absent, sizes};
constexpr auto keys =
    key::listOf(key::dtype, stateDType, weightDType, aDType, bDType, cDType, zDType, dDType,
                dtBiasDType, dim, dstate, tokens, philoxRounds, algorithm, dtSoftplus, key::aux,
                key::scalars, example, dtMod, gateMod);

constexpr auto modNames = names("b", "t", "h", "d", "dt", "y", "z", "inf");
constexpr auto axes =
    std::to_array<lw::Axes>({lw::BatchAxis, lw::QueryAxis, lw::HeadAxis, lw::LaneAxis});
constexpr auto modForms = std::to_array<lw::ModForm>(
    {{dtMod.name, "step", "a dt mod", std::span(modNames).subspan(4, 1)},
     {gateMod.name, "gate", "a gate mod", std::span(modNames).subspan(5, 2)}});
constexpr auto arguments =
    names("state", "state_scale", "x", "dt", "z", "out", "A", "B", "C", "D", "dt_bias",
          "state_batch_indices", "dst_state_batch_indices", "cu_seqlens", "num_accepted_tokens",
          "intermediate_state_indices", "intermediate_states_buffer", "intermediate_state_scales",
          "rand_seed", "pad_slot_id", "disable_state_update", "cache_steps");
constexpr lw::OpMods mods{modForms, modNames, axes, arguments};
constexpr std::array ownFields = {small};

std::optional<OpForm::Fault> settle(Spec &spec) {
  if (spec[algorithm] >= Algorithm::Vertical && spec[tokens] > 1)
    return {{"algorithm", "'" + std::string(algorithms.at(static_cast<size_t>(spec[algorithm]))) +
                              "' takes one token, but 'tokens' is " + std::to_string(spec[tokens]) +
                              "; use 'auto' or 'simple'"}};
  if (spec[dtSoftplus] && !spec[dtMod].empty())
    return {{"", "'dt_softplus' and 'dt_mod' exclude each other; call softplus(dt) in the mod"}};
  return {};
}

std::vector<ModText> textsOf(const Spec &spec, const lw::ModForm &mod) {
  if (!spec.textOf(mod).empty())
    return {{mod.key, spec.textOf(mod)}};
  if (mod.key == gateMod.name)
    return {{mod.key, "y * silu(z)"}};
  return {{mod.key, spec[dtSoftplus] ? "softplus(dt)" : "dt"}};
}

std::string describe(const Spec &spec) {
  return ", dim " + std::to_string(spec[dim]) + ", dstate " + std::to_string(spec[dstate]) + ", " +
         std::string(nameOf(spec[stateDType])) + " state";
}

std::vector<Round> roundsOf(const Spec &, bool cpu, bool) {
  const Round unroll = oneOf("unroll", {1, 2, 4, 8});
  if (cpu)
    return {oneOf("passes", {8, 16, 32, 64, 128}), unroll};
  return {product(oneOf("rows", {1, 2, 4, 8}), oneOf("threads", {64, 128, 256})),
          oneOf("passes", {1, 2, 4, 8}), unroll, oneOf("stages", {2, 3, 4})};
}

} // namespace

constexpr OpForm form{"state_update", "state_update", keys,     &mods,    settle,
                      textsOf,        describe,       roundsOf, ownFields};

} // namespace lanewise::ops::state_update
