#include "templates/Target.h"

#include <array>

namespace lanewise {

std::span<const Target> allTargets() {
  static constexpr std::array<Target, 2> targets = {{
      {.name = "cpu", .sharedBytes = 1 << 22},
      {.name = "sm_90a",
       .lanes = 32,
       .sharedBytes = 227 * 1024,
       .groupThreads = 128,
       .groupRows = 64,
       .matmulStep = 16,
       .halfMatmul = true,
       .asyncMatmul = true,
       .roles = true,
       .movesRegisters = true,
       .boxCopies = true,
       .rowAlignment = 16},
  }};
  return targets;
}

const Target *findTarget(std::string_view name) {
  for (const Target &target : allTargets())
    if (target.name == name)
      return &target;
  return nullptr;
}

} // namespace lanewise
