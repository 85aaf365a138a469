// Loads and stores, the flags that order blocks, and a thread's place in its block.

#include "tests/simulator/Machine.h"
#include "tests/simulator/Numbers.h"

#include <array>

namespace lanewise::simulator {
namespace {

using Vector = std::array<std::byte, 16>;

void readFrom(Warp &warp, bool shared, Bits address, void *to, size_t bytes) {
  if (shared)
    warp.block.shared.read(address, to, bytes);
  else
    warp.block.grid.memory.read(address, to, bytes, bytes);
}

void writeTo(Warp &warp, bool shared, Bits address, const void *from, size_t bytes) {
  if (shared)
    warp.block.shared.write(address, from, bytes);
  else
    warp.block.grid.memory.write(address, from, bytes);
}

/// Of all the results together.
size_t loadedBytes(const Op &op) {
  const size_t bytes = op.results[0].type.bits / 8 * op.results.size();
  if (bytes > sizeof(Vector) || !std::has_single_bit(bytes))
    fault("no instruction loads ", bytes, " bytes at once (line ", op.line, ")");
  return bytes;
}

Semantics load(const Op &op) {
  const size_t each = op.results[0].type.bits / 8, bytes = loadedBytes(op);
  return eachThread([=, shared = addressesShared(op)](Warp &warp, int lane) {
    Vector data;
    readFrom(warp, shared, warp.in(0)[lane], data.data(), bytes);
    warp.scatter(lane, each, data.data());
  });
}

Semantics store(const Op &op) {
  const size_t each = op.operands[1].type.bits / 8;
  return eachThread([=, shared = addressesShared(op)](Warp &warp, int lane) {
    Vector data;
    writeTo(warp, shared, warp.in(0)[lane], data.data(), warp.gather(lane, 1, each, data));
  });
}

Semantics readIf(const Op &op) {
  const size_t each = op.results[0].type.bits / 8, bytes = loadedBytes(op);
  return eachThread([=](Warp &warp, int lane) {
    Vector data{};
    if (warp.in(1)[lane] != 0)
      warp.block.grid.memory.readInvariant(warp.in(0)[lane], data.data(), bytes);
    warp.scatter(lane, each, data.data());
  });
}

Semantics atomicAdd(const Op &op) {
  const auto each = [type = op.results[0].type](Warp &warp, int lane) {
    Bits value = 0;
    readFrom(warp, false, warp.in(0)[lane], &value, type.bits / 8);
    warp.out(0)[lane] = value;
    const Bits addend = warp.in(1)[lane];
    value = type.kind == Type::Kind::Integer ? value + addend
                                             : bitsOf(toFloat(value) + toFloat(addend));
    writeTo(warp, false, warp.in(0)[lane], &value, type.bits / 8);
  };
  return eachThread(each, Step::Yield);
}

Step awaitValue(Warp &warp) {
  Step step = Step::Yield;
  warp.forActive([&](int lane) {
    uint32_t seen = 0;
    warp.block.grid.memory.read(warp.in(0)[lane], &seen, sizeof seen, sizeof seen);
    if (seen == warp.in(1)[lane])
      return;
    step = Step::Blocked;
    warp.block.awaitsOthers = true;
    if (warp.waitsFor)
      *warp.waitsFor = join("a counter to be ", warp.in(1)[lane], ", which is ", seen);
  });
  return step;
}

void release(Warp &warp, int lane) {
  warp.block.grid.memory.write(warp.in(0)[lane], &warp.in(1)[lane], sizeof(uint32_t));
}

} // namespace

void addThreadOps(Decoders &d, const std::string &dialect) {
  d[dialect + ".thread_id"] =
      always([](Warp &warp) { return warp.fill([&](int lane) { return warp.thread(lane); }); });
  d[dialect + ".shared_base"] =
      always([](Warp &warp) { return warp.fill([](int) { return SharedMemory::base; }); });
  d[dialect + ".load"] = load;
  d[dialect + ".store"] = store;
  d[dialect + ".read_if"] = readIf;
  d[dialect + ".atomic_add"] = atomicAdd;
  d[dialect + ".await_value"] = always(awaitValue);
  d[dialect + ".store_release"] = always(eachThread(release, Step::Yield));
}

} // namespace lanewise::simulator
