#pragma once

#include "templates/Kit/Spec/Keys.h"

namespace lanewise::lw {

/// Of a state update. Its batch * heads * dim is below `maxChannels`.
constexpr int maxStateDim = 1 << 16, maxStateTokens = 64, maxPhiloxRounds = 64;
constexpr int64_t maxChannels = int64_t{1} << 31;

constexpr std::string_view dstateRule = "a multiple of 8 from 16 to 256";
constexpr bool isDstate(int64_t size) { return size >= 16 && size <= 256 && size % 8 == 0; }

/// The block arguments of its mods, in order: `step` ends with `StateDt`, and `gate` with `StateY`
/// and `StateZ`.
enum StateArg : unsigned { StateB, StateT, StateH, StateD, StateDt, StateY = StateDt, StateZ };

} // namespace lanewise::lw

namespace lanewise::ops::state_update {

extern const OpForm form;

/// Overrides with this prefix are of the variant for small batches, and the rest of the others.
constexpr OwnFields small{"per_head_small", "small_"};

enum class Algorithm { Auto, Simple, Vertical, Horizontal };

using key::always, key::floatTypes, key::sameAs, key::Type;

inline constexpr auto stateTypes = key::names("f16", "bf16", "f32", "i16");
inline constexpr auto algorithms = key::names("auto", "simple", "vertical", "horizontal");

/// Of `state` and the intermediate states; of `dt`; and of the tensors that they name.
inline constexpr Key<DType> stateDType{
    {"state_dtype", Type::DType, sameAs<key::dtype>, stateTypes}},
    weightDType{{"weight_dtype", Type::DType, sameAs<key::dtype>, floatTypes}},
    aDType{{"a_dtype", Type::DType, always<DType::F32>, floatTypes}},
    bDType{{"b_dtype", Type::DType, sameAs<key::dtype>, floatTypes}},
    cDType{{"c_dtype", Type::DType, sameAs<key::dtype>, floatTypes}},
    zDType{{"z_dtype", Type::DType, sameAs<key::dtype>, floatTypes}},
    dDType{{"d_dtype", Type::DType, sameAs<weightDType>, floatTypes}},
    dtBiasDType{{"dt_bias_dtype", Type::DType, sameAs<weightDType>, floatTypes}};

inline constexpr Key<int> dim{{.name = "dim", .type = Type::Integer, .most = lw::maxStateDim}};
inline constexpr Key<int> dstate{
    {.name = "dstate",
     .type = Type::Integer,
     .accepts = [](int64_t size, const Spec &) { return lw::isDstate(size); },
     .rule = lw::dstateRule}};
/// T; with `cu_seqlens`, the most that a row has.
inline constexpr Key<int> tokens{{"tokens", Type::Integer, always<1>, {}, lw::maxStateTokens}};
inline constexpr Key<int> philoxRounds{
    {"philox_rounds", Type::Integer, always<10>, {}, lw::maxPhiloxRounds}};
inline constexpr Key<Algorithm> algorithm{
    {"algorithm", Type::Choice, always<Algorithm::Auto>, algorithms}};
inline constexpr Key<bool> dtSoftplus{{"dt_softplus", Type::Flag, always<false>}};
inline constexpr Key<std::string> dtMod{{"dt_mod", Type::Mod, key::absent}},
    gateMod{{"gate_mod", Type::Mod, key::absent}};

} // namespace lanewise::ops::state_update
