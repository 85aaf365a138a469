// Stores by TMA, and stores that add. A TMA store reads shared memory
// at the first wait that covers it, and reaches global memory only at a full wait or the block's
// end.

#include "tests/simulator/Nvidia/Multiprocessor.h"

#include <algorithm>
#include <cstring>

namespace lanewise::simulator::nvidia {
namespace {

/// Both `red` and TMA round to nearest even, and flush the subnormals of f32 alone.
void addAt(GlobalMemory &memory, uint64_t address, DType dtype, Bits addend) {
  if (dtype != DType::F32 && dtype != DType::F16 && dtype != DType::BF16)
    fault("the model adds only f32, f16 and bf16, not ", std::string(nameOf(dtype)));
  Bits value = 0;
  memory.read(address, &value, bytesOf(dtype), bytesOf(dtype));
  const Type::Kind half = dtype == DType::F16 ? Type::Kind::F16 : Type::Kind::BF16;
  value = dtype == DType::F32 ? bitsOf(flushed(flushed(toFloat(value)) + flushed(toFloat(addend))))
                              : fromReal(half, toReal(half, value) + toReal(half, addend));
  memory.write(address, &value, bytesOf(dtype));
}

Semantics add(const Op &op) {
  const auto each = [count = op.operands.size() - 1,
                     whole = op.operands[1].type.bits == 64](Warp &warp, int lane) {
    GlobalMemory &memory = warp.block.grid.memory;
    const uint64_t address = warp.in(0)[lane];
    Bits sum = 0;
    memory.read(address, &sum, whole ? 8 : 4 * count, whole ? 8 : 4 * count);
    sum += warp.in(1)[lane];
    if (whole)
      return memory.write(address, &sum, sizeof sum);
    for (size_t i = 0; i < count; ++i)
      addAt(memory, address + 4 * i, DType::F32, warp.in(1 + i)[lane]);
  };
  return eachThread(each, Step::Yield);
}

StoreQueue &queueOf(Warp &warp, int lane) { return unitsOf(warp).stores[warp.thread(lane)]; }

void startStore(Warp &warp, int lane, bool adds) {
  const BoundMap &map = warp.block.grid.maps.at(warp.in(1)[lane]);
  const std::vector<int64_t> corner = cornerOf(warp, lane, map, 2);
  if (std::ranges::min(corner) < 0)
    fault("out of bounds: a TMA store has a negative coordinate");
  const int64_t first = corner[0] * map.byteStrides[0], end = map.sizes[0] * map.byteStrides[0];
  if (first % 16 != 0 || end % 16 != 0)
    fault("misaligned: a TMA store's rows run from byte ", first, " to ", end);
  for (uint32_t row = 0; row < rowsOf(map); ++row) {
    const std::optional<uint64_t> address = rowAddress(map, corner, row);
    for (uint32_t byte = 0; byte < 128; byte += 16) {
      const Outbound piece{swizzled(uint32_t(warp.in(0)[lane]) + 128 * row + byte, 128),
                           address && first + byte < end ? 16U : 0U,
                           address.value_or(0) + first + byte,
                           adds ? std::optional(map.dtype) : std::nullopt};
      warp.block.shared.beginRead(piece.source, 128);
      queueOf(warp, lane).groups.back().push_back(piece);
    }
  }
}

Semantics storeByTma(const Op &op) {
  return eachThread([adds = op.has("add")](Warp &warp, int lane) { startStore(warp, lane, adds); },
                    Step::Yield);
}

Semantics waitForStores(const Op &op) {
  const size_t pending = op.integer("pending");
  return eachThread([=, onlyReads = op.integer("read") != 0](Warp &warp, int lane) {
    StoreQueue &queue = queueOf(warp, lane);
    for (; queue.read + pending + 1 < queue.groups.size(); ++queue.read)
      for (Outbound &piece : queue.groups[queue.read])
        warp.block.shared.endRead(piece.source, piece.data.data());
    for (; !onlyReads && queue.groups.size() > pending + 1; --queue.read, queue.groups.pop_front())
      deliver(queue.groups.front(), warp.block.grid.memory);
  });
}

} // namespace

void deliver(const std::vector<Outbound> &group, GlobalMemory &memory) {
  for (const Outbound &piece : group) {
    if (piece.bytes > 0 && !piece.added)
      memory.write(piece.target, piece.data.data(), piece.bytes);
    for (size_t at = 0; piece.added && at < piece.bytes; at += bytesOf(*piece.added)) {
      Bits addend = 0;
      std::memcpy(&addend, &piece.data[at], bytesOf(*piece.added));
      addAt(memory, piece.target + at, *piece.added, addend);
    }
  }
}

void addStoreOps(Decoders &d) {
  d["ptx.add"] = add;
  d["ptx.tma_store"] = storeByTma;
  d["ptx.bulk_commit"] =
      always(eachThread([](Warp &warp, int lane) { queueOf(warp, lane).groups.emplace_back(); }));
  d["ptx.bulk_wait"] = waitForStores;
  // The model has one view of global memory, so there is nothing for it to order.
  d["ptx.fence_global_proxy"] = always([](Warp &) { return Step::Next; });
}

} // namespace lanewise::simulator::nvidia
