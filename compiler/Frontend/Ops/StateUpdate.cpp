#include "compiler/Frontend/Declarations.h"
#include "compiler/Frontend/Keys.h"
#include "compiler/Frontend/Ops/OpForm.h"
#include "dialects/Lw/Limits.h"

#include <nlohmann/json.hpp>

namespace lanewise::frontend {
namespace {

constexpr auto keys = std::to_array<std::string_view>(
    {"op",          "dtype",   "dim",           "dstate",    "state_dtype", "weight_dtype",
     "a_dtype",     "b_dtype", "c_dtype",       "z_dtype",   "d_dtype",     "dt_bias_dtype",
     "dt_softplus", "tokens",  "philox_rounds", "algorithm", "dt_mod",      "gate_mod",
     "aux",         "scalars", "example"});
constexpr auto stateDTypes = std::to_array<std::string_view>({"f16", "bf16", "f32", "i16"});
constexpr auto exampleSizes = std::to_array<std::string_view>({"batch", "heads", "groups"});
/// By Algorithm.
constexpr auto algorithms =
    std::to_array<std::string_view>({"auto", "simple", "vertical", "horizontal"});

/// The key of a tensor that mostly has the type of another: `dt` for a weight, and else `x`.
struct OwnDType {
  const char *key;
  std::optional<DType> StateSpec::*field;
  bool isWeight;
};
constexpr auto ownDTypes =
    std::to_array<OwnDType>({{"b_dtype", &StateSpec::bDType, false},
                             {"c_dtype", &StateSpec::cDType, false},
                             {"z_dtype", &StateSpec::zDType, false},
                             {"d_dtype", &StateSpec::dDType, true},
                             {"dt_bias_dtype", &StateSpec::dtBiasDType, true}});

void readDTypes(const JsonField &root, Spec &spec) {
  const auto read = [&](const char *key, std::span<const std::string_view> allowed, DType absent) {
    const auto field = root.find(key);
    return field ? readDType(*field, allowed) : absent;
  };
  spec.dtype = readDType(root.require("dtype"), floatDTypes);
  spec.state.stateDType = read("state_dtype", stateDTypes, spec.dtype);
  spec.state.weightDType = read("weight_dtype", floatDTypes, spec.dtype);
  spec.state.aDType = read("a_dtype", floatDTypes, DType::F32);
  for (const auto &[key, field, isWeight] : ownDTypes) {
    const DType usual = isWeight ? spec.state.weightDType : spec.dtype;
    if (const DType own = read(key, floatDTypes, usual); own != usual)
      spec.state.*field = own;
  }
}

void readSizes(const JsonField &root, StateSpec &state) {
  state.dim = static_cast<int>(root.require("dim").integer(1, lw::maxStateDim));
  const JsonField dstate = root.require("dstate");
  const std::optional<int64_t> columns = dstate.wholeNumber();
  if (!columns || !lw::isDstate(*columns))
    dstate.failWanting(lw::dstateRule);
  state.dstate = static_cast<int>(*columns);
  if (const auto tokens = root.find("tokens"))
    state.tokens = static_cast<int>(tokens->integer(1, lw::maxStateTokens));
  if (const auto rounds = root.find("philox_rounds"))
    state.philoxRounds = static_cast<int>(rounds->integer(1, lw::maxPhiloxRounds));
}

void readAlgorithm(const JsonField &field, StateSpec &state) {
  field.requireOneOf(algorithms);
  state.algorithm =
      static_cast<Algorithm>(std::ranges::find(algorithms, field.string()) - algorithms.begin());
  if (state.algorithm >= Algorithm::Vertical && state.tokens > 1)
    field.fail(quote(field.string()) + " takes one token, but 'tokens' is " +
               std::to_string(state.tokens) + "; use 'auto' or 'simple'");
}

void read(const JsonField &root, Spec &spec) {
  StateSpec &state = spec.state;
  readDTypes(root, spec);
  readSizes(root, state);
  if (const auto algorithm = root.find("algorithm"))
    readAlgorithm(*algorithm, state);
  if (const auto softplus = root.find("dt_softplus"))
    state.dtSoftplus = softplus->boolean();
  if (state.dtSoftplus && root.find("dt_mod"))
    root.fail("'dt_softplus' and 'dt_mod' exclude each other; call softplus(dt) in the mod");
  readDeclarations(root, lw::stateNames, spec);
  readExample(root, exampleSizes, spec);
  state.dtMod = readMod(root, ModKind::Step, spec);
  state.gateMod = readMod(root, ModKind::Gate, spec);
}

void write(const Spec &spec, nlohmann::json &json) {
  const StateSpec &state = spec.state;
  json["dtype"] = nameOf(spec.dtype);
  json["state_dtype"] = nameOf(state.stateDType);
  json["weight_dtype"] = nameOf(state.weightDType);
  json["a_dtype"] = nameOf(state.aDType);
  for (const OwnDType &own : ownDTypes)
    if (const std::optional<DType> &dtype = state.*own.field)
      json[own.key] = nameOf(*dtype);
  json["dim"] = state.dim;
  json["dstate"] = state.dstate;
  json["tokens"] = state.tokens;
  json["philox_rounds"] = state.philoxRounds;
  json["algorithm"] = algorithms.at(static_cast<size_t>(state.algorithm));
  json["dt_softplus"] = state.dtSoftplus;
  writeDeclarations(spec, json);
  writeMod(ModKind::Step, state.dtMod, json);
  writeMod(ModKind::Gate, state.gateMod, json);
}

} // namespace

constexpr OpForm stateUpdateForm{Op::StateUpdate, "state_update", keys, read, write};

} // namespace lanewise::frontend
