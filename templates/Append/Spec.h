#pragma once

#include "templates/Kit/Spec/Keys.h"

namespace lanewise::ops::append {

extern const OpForm form;

/// Which two columns rotate together: neighbours, or one from each half of the rotated columns.
enum class Rotary { Interleaved, Halves };

inline constexpr auto pairings = key::names("interleaved", "halves");
inline constexpr Key<std::optional<Rotary>> rotary{
    {"rotary", KeyForm::Type::Choice, key::absent, pairings}};

} // namespace lanewise::ops::append
