#pragma once

#include "templates/Kit/Spec/Keys.h"

namespace lanewise::lw {

constexpr bool isConvWidth(int64_t width) { return width >= 2 && width <= 4; }

} // namespace lanewise::lw

namespace lanewise::ops::causal_conv {

inline constexpr Key<int> width{
    {.name = "width",
     .type = key::Type::Integer,
     .accepts = [](int64_t taps, const Spec &) { return lw::isConvWidth(taps); },
     .rule = "2, 3 or 4"}};
/// Of `weight` and `bias`.
inline constexpr Key<DType> weightDType{
    {"weight_dtype", key::Type::DType, key::sameAs<key::dtype>, key::floatTypes}};
inline constexpr Key<bool> silu{{"silu", key::Type::Flag, key::always<false>}};

} // namespace lanewise::ops::causal_conv
