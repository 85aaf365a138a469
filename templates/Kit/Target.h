// A target as templates see it: a table of facts. They never ask for its name.
#pragma once

#include <span>
#include <string_view>

namespace lanewise {

namespace tile {
struct Layout;
} // namespace tile

/// Registers move between whole sets of so many threads.
constexpr int registerTeam = 128;

struct Target {
  std::string_view name;
  /// Threads that run in step; 1 where a block is one thread, which vectorises tiles itself.
  int lanes = 1;
  /// A kernel is done when its launch returns, so a launch can fail for what a tensor holds.
  bool synchronous = false;
  /// The most shared memory a block may have.
  int sharedBytes = 0;
  /// How much of the cache that blocks share a kernel can count on.
  int cacheBytes = 0;
  /// Threads that run one matmul instruction together, and the rows they cover.
  int groupThreads = 1;
  int groupRows = 16;
  /// A matmul's depth and columns are multiples of this.
  int matmulStep = 1;
  /// Matmul takes 16-bit operands alone; otherwise it takes f32 alone.
  bool halfMatmul = false;
  /// It takes e4m3 too, 32 deep, with rows that run along the depth. Its sums then keep few bits.
  bool fp8Matmul = false;
  /// Matmul runs on while its threads do other work.
  bool asyncMatmul = false;
  /// A block can be split into roles joined by pipelines.
  bool roles = false;
  /// Roles can hand registers to each other.
  bool movesRegisters = false;
  /// There is an engine for `tile.tma_load`.
  bool tma = false;
  /// The rows of Q, K, V and the output start at multiples of this many bytes; 0 for no rule.
  int rowAlignment = 0;
  /// How a matmul's result is spread over threads; null where a block is one thread.
  tile::Layout (*accumulator)(int rows, int cols) = nullptr;
  /// The same where one group computes the result's transpose, so that `groupRows` is the grain of
  /// the columns and the rows may be as few as 8. Null where that is not lowered.
  tile::Layout (*swappedAccumulator)(int rows, int cols) = nullptr;
  /// The same target with twice the rows in each group, which so reads a matmul's right operand
  /// half as often. Null where that is not lowered.
  const Target *tall = nullptr;

  /// Whether its matmul is NVIDIA's `mma.sync`.
  constexpr bool multipliesByWarp() const { return roles && !asyncMatmul; }
};

std::span<const Target> allTargets();

/// Null for an unknown name.
const Target *findTarget(std::string_view name);

} // namespace lanewise
