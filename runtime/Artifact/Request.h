#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lanewise {

struct Override {
  std::string name;
  int64_t value = 0;

  bool operator==(const Override &) const = default;
};

/// What a kernel was compiled from, in full rather than as a hash, so that any release can read it.
struct KernelRequest {
  std::string spec;               ///< As JSON; empty for a kernel from MLIR text.
  std::vector<Override> schedule; ///< By name.
  std::string architecture;       ///< For the CPU, the level of x86-64 that the code needs.
};

} // namespace lanewise
