// Named barriers and mbarriers. Copies land only when a waiter's phase lacks nothing else.

#include "tests/simulator/Nvidia/Multiprocessor.h"

namespace lanewise::simulator::nvidia {
namespace {

constexpr int64_t maxCount = (1 << 20) - 1;

void arriveAt(NamedBarrier &barrier, int threads) {
  if (barrier.arrived > 0 && barrier.expected != threads)
    fault("meets ", threads, " threads at a barrier where others meet ", barrier.expected);
  barrier.expected = threads;
  barrier.arrived += lanes;
  if (barrier.arrived == threads) {
    barrier.arrived = 0;
    ++barrier.round;
  }
}

Semantics namedBarrier(const Op &op) {
  return [threads = int(op.integer("threads")), waits = op.integer("wait") != 0](Warp &warp) {
    Multiprocessor &units = unitsOf(warp);
    const Bits id = warp.uniform(0);
    if (id >= units.named.size())
      fault("there is no named barrier ", id);
    NamedBarrier &barrier = units.named[id];
    std::optional<int64_t> &round = units.warps[warp.index].barrierRound;
    if (!round) {
      warp.requireConverged();
      round = barrier.round;
      arriveAt(barrier, threads);
    }
    if (!waits || *round != barrier.round) {
      round.reset();
      return Step::Yield;
    }
    if (warp.waitsFor)
      *warp.waitsFor =
          join("named barrier ", id, ", which has ", barrier.arrived, " of ", threads, " threads");
    return Step::Blocked;
  };
}

Mbarrier &mbarrierOf(Warp &warp, int lane) { return unitsOf(warp).mbarrierAt(warp.in(0)[lane]); }

void completeIfDone(Mbarrier &barrier) {
  if (barrier.pending == 0 && barrier.bytes == 0 && barrier.holds.empty()) {
    barrier.pending = barrier.count;
    ++barrier.phase;
  }
}

Semantics initialise(const Op &op) {
  return eachThread([count = int(op.integer("count"))](Warp &warp, int lane) {
    if (count < 1 || count > maxCount)
      fault("an mbarrier cannot count ", count, " arrivals");
    const Bits opaque = ~Bits{0};
    warp.block.shared.write(warp.in(0)[lane], &opaque, sizeof opaque);
    unitsOf(warp).mbarriers[warp.in(0)[lane]] = {count, count};
  });
}

void arrive(Warp &warp, int lane) {
  Mbarrier &barrier = mbarrierOf(warp, lane);
  if (barrier.pending == 0)
    fault("missing wait: arrives at an mbarrier whose phase already has its ", barrier.count,
          " arrivals");
  --barrier.pending;
  completeIfDone(barrier);
}

void expectBytes(Warp &warp, int lane) {
  if ((mbarrierOf(warp, lane).bytes += int64_t(warp.in(1)[lane])) > maxCount)
    fault("an mbarrier cannot await more than ", maxCount, " bytes");
}

void holdForCopies(Warp &warp, int lane) {
  const int thread = warp.thread(lane);
  mbarrierOf(warp, lane).holds.emplace_back(thread, unitsOf(warp).copies[thread].issued());
}

void landCopies(Warp &warp, Mbarrier &barrier) {
  for (const auto &[thread, count] : barrier.holds)
    unitsOf(warp).copies[thread].landUpTo(count, warp.block.shared);
  barrier.holds.clear();
  // Bytes beyond those that the phase expects stay in flight.
  for (; barrier.bytes > 0 && !barrier.boxes.empty(); barrier.boxes.pop_back()) {
    const Piece &piece = barrier.boxes.back();
    warp.block.shared.land(piece.target, piece.data.data(), piece.bytes, 128);
    barrier.bytes -= piece.bytes;
  }
  completeIfDone(barrier);
}

Step wait(Warp &warp) {
  for (Bits rest = warp.active; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    Mbarrier &barrier = mbarrierOf(warp, lane);
    auto isOpen = [&] { return Bits(barrier.phase & 1) == (warp.in(1)[lane] & 1); };
    if (isOpen() && barrier.pending == 0)
      landCopies(warp, barrier);
    if (!isOpen())
      continue;
    if (warp.waitsFor)
      *warp.waitsFor =
          join("phase ", barrier.phase, " of the mbarrier at shared byte ",
               warp.in(0)[lane] - SharedMemory::base, ", which lacks ", barrier.pending, " of ",
               barrier.count, " arrivals and ", barrier.bytes, " bytes");
    return Step::Blocked;
  }
  return Step::Yield;
}

} // namespace

void addBarriers(Decoders &d) {
  d["ptx.barrier"] = namedBarrier;
  d["ptx.mbarrier_init"] = initialise;
  d["ptx.mbarrier_arrive"] = always(eachThread(arrive, Step::Yield));
  d["ptx.mbarrier_expect"] = always(eachThread(expectBytes));
  d["ptx.mbarrier_wait"] = always(wait);
  d["ptx.cp_async_arrive"] = always(eachThread(holdForCopies));
}

} // namespace lanewise::simulator::nvidia
