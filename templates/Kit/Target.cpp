#include "templates/Kit/Target.h"

#include "dialects/Tile/Layout.h"

#include <array>

namespace lanewise {
namespace {

/// Each warp has 16 rows, and in every 8 columns a thread has two adjacent ones of two rows.
tile::Layout nvidiaAccumulator(int rows, int cols) {
  using tile::Axis;
  return {.threads = {{4, Axis::Col, 2}, {8, Axis::Row, 1}, {rows / 16, Axis::Row, 16}},
          .values = {{2, Axis::Col, 1}, {2, Axis::Row, 8}, {cols / 8, Axis::Col, 8}}};
}

/// The transposes of one warpgroup's accumulators, side by side.
tile::Layout hopperSwappedAccumulator(int rows, int cols) {
  using tile::Axis;
  return {.threads = {{4, Axis::Row, 2}, {8, Axis::Col, 1}, {4, Axis::Col, 16}},
          .values = {{2, Axis::Row, 1},
                     {2, Axis::Col, 8},
                     {rows / 8, Axis::Row, 8},
                     {cols / 64, Axis::Col, 64}}};
}

/// The transposes of 16x16 MFMA results. Each wavefront has 16 rows, and in every 16 columns a lane
/// has four adjacent ones of one row.
tile::Layout amdAccumulator(int rows, int cols) {
  using tile::Axis;
  return {.threads = {{16, Axis::Row, 1}, {4, Axis::Col, 4}, {rows / 16, Axis::Row, 16}},
          .values = {{4, Axis::Col, 1}, {cols / 16, Axis::Col, 16}}};
}

} // namespace

std::span<const Target> allTargets() {
  static constexpr std::array<Target, 4> targets = {{
      {.name = "cpu", .synchronous = true, .sharedBytes = 1 << 22},
      {.name = "sm_90a",
       .lanes = 32,
       .sharedBytes = 227 * 1024,
       .cacheBytes = 32 << 20,
       .groupThreads = 128,
       .groupRows = 64,
       .matmulStep = 16,
       .halfMatmul = true,
       .asyncMatmul = true,
       .roles = true,
       .movesRegisters = true,
       .tma = true,
       .rowAlignment = 16,
       .accumulator = nvidiaAccumulator,
       .swappedAccumulator = hopperSwappedAccumulator},
      // The least shared memory of any card that runs it.
      {.name = "sm_80",
       .lanes = 32,
       .sharedBytes = 99 * 1024,
       .cacheBytes = 16 << 20,
       .groupThreads = 32,
       .groupRows = 16,
       .matmulStep = 16,
       .halfMatmul = true,
       .roles = true,
       .rowAlignment = 16,
       .accumulator = nvidiaAccumulator},
      // Each of a card's dies has an L2 cache of its own.
      {.name = "gfx942",
       .lanes = 64,
       .sharedBytes = 64 * 1024,
       .cacheBytes = 4 << 20,
       .groupThreads = 64,
       .groupRows = 16,
       .matmulStep = 16,
       .halfMatmul = true,
       .rowAlignment = 16,
       .accumulator = amdAccumulator},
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
