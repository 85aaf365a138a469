#include "tests/simulator/SharedMemory.h"

#include "tests/simulator/Fault.h"

#include <array>
#include <cstring>

namespace lanewise::simulator {
namespace {

uint16_t bytesInChunk(size_t offset, size_t bytes) {
  return ((1U << bytes) - 1) << offset % SharedMemory::chunkBytes;
}

} // namespace

SharedMemory::SharedMemory(size_t bytes)
    : contents(bytes, std::byte{0xFF}), chunks(bytes / chunkBytes + 1) {}

size_t SharedMemory::check(uint64_t address, size_t bytes, const char *verb) const {
  const uint64_t offset = address - base;
  if (offset >= contents.size() || bytes > contents.size() - offset)
    fault("out of bounds: ", verb, " shared byte ", int64_t(offset), " of ", contents.size());
  if ((offset & (bytes - 1)) != 0)
    fault("misaligned: ", verb, " ", bytes, " bytes at shared byte ", offset);
  if ((chunks[offset / chunkBytes].inFlight & bytesInChunk(offset, bytes)) != 0)
    fault("missing wait: ", verb, " shared byte ", offset, " while a copy to it is in flight");
  return offset;
}

void SharedMemory::read(uint64_t address, void *to, size_t bytes) const {
  std::memcpy(to, &contents[check(address, bytes, "reads")], bytes);
}

void SharedMemory::write(uint64_t address, const void *from, size_t bytes) {
  const size_t offset = check(address, bytes, "writes");
  Chunk &chunk = chunks[offset / chunkBytes];
  if (chunk.readers > 0)
    fault("missing wait: writes shared byte ", offset,
          " while a matmul or a TMA store may still read it");
  chunk.swizzle = 0;
  chunk.writer = warp;
  chunk.writtenAt = clock;
  std::memcpy(&contents[offset], from, bytes);
}

std::array<std::byte, SharedMemory::chunkBytes>
SharedMemory::exchange(uint64_t address, const void *from, size_t bytes) {
  std::array<std::byte, chunkBytes> before{};
  std::memcpy(before.data(), &contents[check(address, bytes, "writes")], bytes);
  write(address, from, bytes);
  return before;
}

void SharedMemory::beginCopy(uint64_t address, size_t bytes) {
  static constexpr std::array<int64_t, 2> poison = {-1, -1};
  write(address, poison.data(), bytes);
  chunks[(address - base) / chunkBytes].inFlight |= bytesInChunk(address, bytes);
}

void SharedMemory::land(uint64_t address, const void *from, size_t bytes, int swizzle) {
  Chunk &chunk = chunks[(address - base) / chunkBytes];
  chunk.inFlight &= ~bytesInChunk(address, bytes);
  chunk.swizzle = swizzle;
  chunk.writtenAt = 0;
  std::memcpy(&contents[address - base], from, bytes);
}

void SharedMemory::beginRead(uint64_t address, int swizzle) {
  const size_t offset = check(address, chunkBytes, "reads");
  Chunk &chunk = chunks[offset / chunkBytes];
  if (chunk.swizzle != 0 && chunk.swizzle != swizzle)
    fault("wrong swizzle: shared byte ", offset, " was copied with the ", chunk.swizzle,
          "-byte swizzle, but is read with the ", swizzle, "-byte one");
  if (chunk.writtenAt != 0 && std::max(fencedAt[chunk.writer], fencedAt[warp]) <= chunk.writtenAt)
    fault("missing fence: reads shared byte ", offset, ", which warp ", chunk.writer,
          " wrote with no proxy fence since");
  ++chunk.readers;
}

void SharedMemory::endRead(uint64_t address, void *to) {
  --chunks[(address - base) / chunkBytes].readers;
  std::memcpy(to, &contents[address - base], chunkBytes);
}

} // namespace lanewise::simulator
