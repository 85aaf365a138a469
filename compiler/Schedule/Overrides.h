#pragma once

#include <map>
#include <string>

namespace lanewise {

/// Tuning values that the user has fixed, by name.
using Overrides = std::map<std::string, int, std::less<>>;

} // namespace lanewise
