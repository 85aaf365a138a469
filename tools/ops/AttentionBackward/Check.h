#pragma once

#include "tools/reference/Check.h"

namespace lanewise::reference {

/// The gradients that a call of this spec may write.
std::vector<std::string> gradientNames(const Spec &spec);

/// An element may be off by twice plain attention's largest error in that gradient, or else by its
/// own `Sum::rounding`. One that no score adds to must be 0.
CheckReport checkGradients(const Call &call, const CheckOptions &options = {});

} // namespace lanewise::reference
