#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace lanewise::simulator {

/// A block's shared memory, and what asynchronous work is doing to it. It starts as 0xFF bytes,
/// which are NaN in every float type. Every access is aligned to its size, of at most 16 bytes.
class SharedMemory {
public:
  /// Not 0, so that a kernel must add it.
  static constexpr uint32_t base = 1024;
  static constexpr uint32_t chunkBytes = 16;

  explicit SharedMemory(size_t bytes);

  void read(uint64_t address, void *to, size_t bytes) const;
  void write(uint64_t address, const void *from, size_t bytes);
  /// A write that returns what it replaced.
  std::array<std::byte, chunkBytes> exchange(uint64_t address, const void *from, size_t bytes);

  /// Poisons a copy's target, which nothing may touch until `land`.
  void beginCopy(uint64_t address, size_t bytes);
  /// `swizzle` is the width in bytes of the pattern in which a copy engine put it there, or 0.
  void land(uint64_t address, const void *from, size_t bytes, int swizzle = 0);

  /// Keeps writers from a chunk, which an asynchronous reader takes to have that swizzle.
  void beginRead(uint64_t address, int swizzle);
  void endRead(uint64_t address, void *to);

  /// An asynchronous reader sees a plain write only after a fence, by the writer's warp or its own.
  void fenceProxy() { fencedAt[warp] = ++clock; }

  uint8_t warp = 0; ///< The one that is running.

private:
  struct Chunk {
    uint16_t inFlight = 0; ///< A bit for each byte.
    uint16_t readers = 0;
    uint8_t swizzle = 0, writer = 0;
    uint32_t writtenAt = 0; ///< By a plain write; 0 for none.
  };

  /// The offset of bytes that are in range, aligned and not in flight.
  [[nodiscard]] size_t check(uint64_t address, size_t bytes, const char *verb) const;

  std::vector<std::byte> contents;
  std::vector<Chunk> chunks;
  uint32_t clock = 1;
  std::array<uint32_t, 32> fencedAt{};
};

} // namespace lanewise::simulator
