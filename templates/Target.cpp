#include "templates/Target.h"

#include <array>

namespace lanewise {

const Target *findTarget(std::string_view name) {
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
  for (const Target &target : targets)
    if (target.name == name)
      return &target;
  return nullptr;
}

} // namespace lanewise
