#include "templates/Kit/Spec/Keys.h"

namespace lanewise::ops::rms_norm {

constexpr auto keys = key::listOf(key::dtype, key::headDim);
extern constexpr OpForm form{.name = "rms_norm", .mnemonic = "rms_norm", .keys = keys};

} // namespace lanewise::ops::rms_norm
