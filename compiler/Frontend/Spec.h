// Specs as text. Nothing here needs LLVM, so a cache hit never starts it.
#pragma once

#include "templates/Kit/Spec/Keys.h"

namespace lanewise {

/// Parses and checks a JSON spec, its mods included, and fills in the defaults. Throws Error.
Spec parseSpec(std::string_view json, std::string_view origin);

/// One text for all specs that state the same operation, whatever their key order or defaults.
std::string normalise(const Spec &spec);

} // namespace lanewise
