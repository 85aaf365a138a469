// What a block's instructions leave behind for later ones.
#pragma once

#include "tests/simulator/Machine.h"

#include <array>
#include <deque>
#include <optional>

namespace lanewise::simulator::nvidia {

constexpr int lanes = 32, groupWarps = 4;

/// Up to 16 bytes on their way to shared memory.
struct Piece {
  uint32_t target = 0, bytes = 0;
  std::array<std::byte, 16> data{};
};

/// One thread's `cp.async` copies. They are counted from the kernel's start.
struct CopyQueue {
  [[nodiscard]] size_t issued() const { return landed + flying.size(); }
  void landUpTo(size_t count, SharedMemory &shared);

  std::deque<Piece> flying;
  size_t landed = 0;
};

struct Mbarrier {
  int count = 0, pending = 0;
  int64_t phase = 0, bytes = 0;
  std::vector<Piece> boxes;                  ///< TMA's, which count `bytes` down.
  std::vector<std::pair<int, size_t>> holds; ///< A thread, and how many of its copies must land.
};

struct NamedBarrier {
  int expected = 0, arrived = 0;
  int64_t round = 0;
};

/// One warp's 16 rows of a `ptx.wgmma`.
struct Product {
  Type::Kind element = Type::Kind::F16;
  int cols = 0, steps = 0;
  bool rhsIsTransposed = false, lhsIsTransposed = false;
  std::vector<uint32_t> lhsChunks, rhsChunks; ///< The shared addresses that it will read.
  std::vector<Bits> lhs;                      ///< Registers, if there are no chunks.
  std::vector<Bits> values;                   ///< The accumulator's registers, then the results.
};

struct WarpState {
  std::optional<int64_t> barrierRound; ///< Set while it waits at a named barrier.
  std::map<size_t, Product> products;  ///< The latest, by their number.
  size_t issued = 0, completed = 0;
};

struct Multiprocessor final : Units {
  explicit Multiprocessor(const Block &block)
      : block(block), warps(block.warps.size()), copies(block.grid.threads) {}

  void finish() const override;
  Mbarrier &mbarrierAt(Bits address);

  const Block &block;
  std::vector<WarpState> warps;
  std::vector<CopyQueue> copies;
  std::array<NamedBarrier, 16> named;
  std::map<Bits, Mbarrier> mbarriers;
};

inline Multiprocessor &unitsOf(const Warp &warp) {
  return static_cast<Multiprocessor &>(*warp.block.units);
}

/// The swizzle of `width` bytes: an address's 16-byte chunk is XORed with its 128-byte row.
inline uint32_t swizzled(uint32_t address, uint32_t width) {
  return address ^ (address >> 3 & (width - 16));
}

void addWarpOps(Decoders &decoders);
void addNumberOps(Decoders &decoders);
void addMemoryOps(Decoders &decoders);
void addBarriers(Decoders &decoders);
void addMatrixOps(Decoders &decoders);

} // namespace lanewise::simulator::nvidia
