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

/// Up to 16 bytes that TMA takes from shared memory to global memory.
struct Outbound {
  uint32_t source = 0, bytes = 0; ///< No bytes for a chunk that lies outside the tensor.
  uint64_t target = 0;
  std::optional<DType> added; ///< The type in which they are added; none for a copy.
  std::array<std::byte, 16> data{};
};

/// One thread's TMA stores, by group. The last group is still open.
struct StoreQueue {
  std::deque<std::vector<Outbound>> groups{1};
  size_t read = 0; ///< So many of the first have read shared memory.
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
  std::map<int, StoreQueue> stores; ///< By thread.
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

/// The coordinates of a TMA instruction, which are a lane's operands from `first` on. Checks them,
/// the map, and the address in shared memory, which is the first operand.
std::vector<int64_t> cornerOf(const Warp &warp, int lane, const BoundMap &map, size_t first);
int64_t rowsOf(const BoundMap &map);
/// The address of column 0 in the tensor's row that is row `row` of the box at `corner`, if any.
std::optional<uint64_t> rowAddress(const BoundMap &map, const std::vector<int64_t> &corner,
                                   int64_t row);
/// Writes a group that has read shared memory to global memory.
void deliver(const std::vector<Outbound> &group, GlobalMemory &memory);

void addStoreOps(Decoders &decoders);
void addWarpOps(Decoders &decoders);
void addNumberOps(Decoders &decoders);
void addMemoryOps(Decoders &decoders);
void addBarriers(Decoders &decoders);
void addMatrixOps(Decoders &decoders);

} // namespace lanewise::simulator::nvidia
