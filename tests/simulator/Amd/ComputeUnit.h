// What a block's instructions leave behind for later ones.
#pragma once

#include "tests/simulator/Machine.h"

namespace lanewise::simulator::amd {

constexpr int lanes = 64;

/// A bit for each of a block's waves, of which there are at most 16.
using Waves = uint16_t;

/// Who has touched a byte of the LDS since the barrier that began `round`.
struct Touches {
  uint32_t round = 0;
  Waves readers = 0, writers = 0;
};

struct ComputeUnit final : Units {
  explicit ComputeUnit(const Block &block) : touches(block.grid.sharedBytes) {}

  /// No instruction leaves work in flight.
  void finish() const override {}

  uint32_t round = 0; ///< How many barriers the block has passed.
  Waves waiting = 0;  ///< At the barrier, for other waves.
  Waves released = 0; ///< From the last barrier, but not yet run again.
  std::vector<Touches> touches;
};

/// Adds the barrier, and has the loads and stores that `decoders` holds look for a missing one.
void addBarrier(Decoders &decoders);
void addWaveOps(Decoders &decoders);
void addNumberOps(Decoders &decoders);

} // namespace lanewise::simulator::amd
