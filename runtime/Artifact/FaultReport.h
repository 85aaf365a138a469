// How a CPU kernel refuses a launch for what its tensors hold. Stored bundles depend on the layout.
#pragma once

#include <array>
#include <cstdint>

namespace lanewise {

/// A kernel that leaves a text here ends its launch, which fails as bad input.
struct FaultReport {
  std::array<int64_t, 4> numbers; ///< They take the place of each `{}` in the text, in order.
  std::array<char, 224> text;     ///< Ends in a zero byte.
};

} // namespace lanewise
