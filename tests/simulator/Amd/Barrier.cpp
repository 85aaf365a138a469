// `s_barrier`. Nothing else orders a block's waves, so two of them that share a byte of the LDS
// between barriers are in a race, whichever the model happens to run first.

#include "tests/simulator/Amd/ComputeUnit.h"

#include <array>
#include <utility>

namespace lanewise::simulator::amd {
namespace {

ComputeUnit &unitOf(const Warp &warp) { return static_cast<ComputeUnit &>(*warp.block.units); }
Waves bitOf(const Warp &warp) { return 1U << warp.index; }

/// It waits only for the waves that have not ended, so it cannot deadlock.
Step barrier(Warp &warp) {
  warp.requireConverged();
  ComputeUnit &unit = unitOf(warp);
  if ((unit.released & bitOf(warp)) == 0) {
    unit.waiting |= bitOf(warp);
    for (const Warp &other : warp.block.warps)
      if (!other.ended && (unit.waiting & bitOf(other)) == 0)
        return Step::Blocked;
    unit.released = std::exchange(unit.waiting, 0);
    ++unit.round;
  }
  unit.released &= ~bitOf(warp);
  return Step::Yield;
}

Touches &touchesAt(ComputeUnit &unit, size_t offset) {
  Touches &touches = unit.touches[offset];
  if (touches.round != unit.round)
    touches = {unit.round};
  return touches;
}

void requireNone(Waves others, const char *verb, size_t offset, const char *theirVerb) {
  if (others != 0)
    fault("missing barrier: ", verb, " shared byte ", offset, ", which warp ",
          std::countr_zero(others), " ", theirVerb, " since the last one");
}

void noteRead(Warp &warp, size_t first, size_t bytes) {
  for (size_t offset = first; offset < first + bytes; ++offset) {
    Touches &touches = touchesAt(unitOf(warp), offset);
    if ((touches.writers & bitOf(warp)) == 0)
      requireNone(touches.writers, "reads", offset, "wrote");
    touches.readers |= bitOf(warp);
  }
}

/// Several waves may write the same value.
void noteWrite(Warp &warp, size_t offset, bool changes) {
  Touches &touches = touchesAt(unitOf(warp), offset);
  if (changes || touches.writers == 0) {
    requireNone(touches.readers & ~bitOf(warp), "writes", offset, "read");
    requireNone(touches.writers & ~bitOf(warp), "writes", offset, "wrote");
  }
  touches.writers |= bitOf(warp);
}

Semantics watchLoad(const Op &op, const Semantics &load) {
  return [=, bytes = op.results[0].type.bits / 8 * op.results.size()](Warp &warp) {
    load(warp);
    warp.forActive([&](int lane) { noteRead(warp, warp.in(0)[lane] - SharedMemory::base, bytes); });
    return Step::Next;
  };
}

Semantics watchStore(const Op &op) {
  return eachThread([each = op.operands[1].type.bits / 8](Warp &warp, int lane) {
    std::array<std::byte, 16> data;
    const size_t bytes = warp.gather(lane, 1, each, data);
    const Bits address = warp.in(0)[lane];
    const auto before = warp.block.shared.exchange(address, data.data(), bytes);
    for (size_t i = 0; i < bytes; ++i)
      noteWrite(warp, address - SharedMemory::base + i, data[i] != before[i]);
  });
}

} // namespace

void addBarrier(Decoders &d) {
  d["amd.barrier"] = always(barrier);
  d["amd.load"] = [plain = d.at("amd.load")](const Op &op) {
    return addressesShared(op) ? watchLoad(op, plain(op)) : plain(op);
  };
  d["amd.store"] = [plain = d.at("amd.store")](const Op &op) {
    return addressesShared(op) ? watchStore(op) : plain(op);
  };
}

} // namespace lanewise::simulator::amd
