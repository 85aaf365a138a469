#pragma once

#include "templates/Kit/Spec/Keys.h"

namespace lanewise::ops::attention {

extern const OpForm form;

/// Overrides are of the prefill variants, or with one of these prefixes of that variant.
constexpr OwnFields decode{"decode", "decode_"}, narrow{"narrow", "narrow_"};

} // namespace lanewise::ops::attention
