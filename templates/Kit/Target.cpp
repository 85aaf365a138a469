#include "templates/Kit/Target.h"

#include "dialects/Tile/Layout.h"
#include "runtime/Artifact/CudaTarget.h"

#include <array>

namespace lanewise {
namespace {

/// Each warp has 16 rows, and in every 8 columns a thread has two adjacent ones of two rows.
tile::Layout nvidiaAccumulator(int rows, int cols) {
  using tile::Axis;
  return {.threads = {{4, Axis::Col, 2}, {8, Axis::Row, 1}, {rows / 16, Axis::Row, 16}},
          .values = {{2, Axis::Col, 1}, {2, Axis::Row, 8}, {cols / 8, Axis::Col, 8}}};
}

/// Each warp has 16 rows of the upper half, and the same of the lower.
tile::Layout tallAccumulator(int rows, int cols) {
  tile::Layout layout = nvidiaAccumulator(rows / 2, cols);
  layout.values.push_back({2, tile::Axis::Row, rows / 2});
  return layout;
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

/// One of NVIDIA's, which multiplies by `mma.sync`.
constexpr Target withWarpMatmul(std::string_view name, int cacheMiB) {
  const CudaTarget &chip = *findCudaTarget(name);
  return {.name = name,
          .lanes = 32,
          .sharedBytes = chip.sharedBytes,
          .cacheBytes = cacheMiB << 20,
          .groupThreads = 32,
          .groupRows = 16,
          .matmulStep = 16,
          .halfMatmul = true,
          .fp8Matmul = chip.leastCapability >= 89,
          .roles = true,
          .movesRegisters = chip.movesRegisters(),
          .tma = chip.leastCapability >= 90,
          .rowAlignment = 16,
          .accumulator = nvidiaAccumulator};
}

constexpr Target hopper() {
  Target target = withWarpMatmul("sm_90a", 32);
  target.groupThreads = 128;
  target.groupRows = 64;
  target.asyncMatmul = true;
  target.swappedAccumulator = hopperSwappedAccumulator;
  return target;
}

constexpr std::array byWarp = {withWarpMatmul("sm_100", 64), withWarpMatmul("sm_120", 24),
                               withWarpMatmul("sm_89", 16),  withWarpMatmul("a100", 24),
                               withWarpMatmul("sm_86", 4),   withWarpMatmul("sm_80", 16)};

constexpr std::array byTallWarp = [] {
  std::array targets = byWarp;
  for (Target &target : targets)
    target.groupRows *= 2, target.accumulator = tallAccumulator;
  return targets;
}();

constexpr Target withTall(size_t index) {
  Target target = byWarp.at(index);
  target.tall = &byTallWarp.at(index);
  return target;
}

} // namespace

std::span<const Target> allTargets() {
  static constexpr std::array<Target, 9> targets = {{
      {.name = "cpu", .synchronous = true, .sharedBytes = 1 << 22},
      hopper(),
      withTall(0),
      withTall(1),
      withTall(2),
      withTall(3),
      withTall(4),
      withTall(5),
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
