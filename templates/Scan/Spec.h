#pragma once

#include "templates/Kit/Spec/Keys.h"

namespace lanewise::lw {

constexpr std::string_view scanKeysRule = "a multiple of 8 from 8 to 256";
constexpr bool isScanKeys(int64_t size) { return size >= 8 && size <= 256 && size % 8 == 0; }

/// The block arguments of a scan's mods. The gate and the step have one float. The output mod has
/// `y`, `z` and `v`.
enum ScanArg : unsigned { ScanB, ScanT, ScanH, ScanD, ScanInput, ScanZ, ScanV };

} // namespace lanewise::lw

namespace lanewise::ops::scan {

extern const OpForm form;

enum class Decay { None, Head, Channel };
enum class Update { Plain, Delta };

using key::always, key::floatTypes, key::sameAs, key::Type;

inline constexpr auto decays = key::names("none", "head", "channel");
inline constexpr auto updates = key::names("plain", "delta");

inline constexpr Key<int> headDim{
    {.name = key::headDim.name,
     .type = Type::Integer,
     .accepts = [](int64_t size, const Spec &) { return lw::isScanKeys(size); },
     .rule = lw::scanKeysRule}};
inline constexpr Key<Decay> decay{{.name = "decay", .type = Type::Choice, .choices = decays}};
inline constexpr Key<Update> update{{.name = "update", .type = Type::Choice, .choices = updates}};
inline constexpr Key<bool> qkL2norm{{"qk_l2norm", Type::Flag, always<false>}},
    stateVFirst{{"state_v_first", Type::Flag, always<false>}};
inline constexpr Key<DType> gDType{{"g_dtype", Type::DType, always<DType::F32>, floatTypes}},
    betaDType{{"beta_dtype", Type::DType, sameAs<key::dtype>, floatTypes}},
    stateDType{{"state_dtype", Type::DType, always<DType::F32>, floatTypes}};
inline constexpr Key<std::string> gateMod{{"gate_mod", Type::Mod, key::absent}},
    stepMod{{"step_mod", Type::Mod, key::absent}},
    outputMod{{"output_mod", Type::Mod, key::absent}};

/// Of the gate, the step and the output. One that the spec leaves out changes nothing.
std::array<std::string, 3> modTexts(const Spec &spec);
inline bool takesZ(const Spec &spec) { return mentions(spec[outputMod], "z"); }

} // namespace lanewise::ops::scan

namespace lanewise::ops::scan_backward {

extern const OpForm form;

} // namespace lanewise::ops::scan_backward
