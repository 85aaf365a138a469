#pragma once

#include "templates/Kit/Spec/Keys.h"

namespace lanewise::lw {

/// The most keys that an entry of a list stands for, and the most queries that share a list.
constexpr int maxListBlock = 1 << 16;

} // namespace lanewise::lw

namespace lanewise::ops::attention {

extern const OpForm form;

inline constexpr Key<std::optional<int>> keyBlock{
    {"key_block", key::Type::Integer, key::absent, {}, lw::maxListBlock}},
    queryBlock{{"query_block", key::Type::Integer, key::absent, {}, lw::maxListBlock}};

/// Overrides are of the prefill variants, or with one of these prefixes of that variant.
constexpr OwnFields decode{"decode", "decode_"}, narrow{"narrow", "narrow_"};

} // namespace lanewise::ops::attention
