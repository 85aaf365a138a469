#pragma once

#include <string>

namespace lanewise {

/// In hexadecimal, the linker's hash of the program or library that holds the compiler. Throws
/// Error if it was linked without one, since the cache could then not tell two compilers apart.
const std::string &buildId();

} // namespace lanewise
