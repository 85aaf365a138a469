// Instructions about threads, warps and grids.

#include "tests/simulator/Nvidia/Multiprocessor.h"

namespace lanewise::simulator::nvidia {
namespace {

Step converge(Warp &warp) {
  warp.requireConverged();
  return Step::Next;
}

Semantics shuffle(const Op &op) {
  return [butterfly = op.integer("kind") == 0](Warp &warp) {
    warp.requireConverged();
    const Bits *values = warp.in(0), *given = warp.in(1);
    return warp.fill(
        [&](int lane) { return values[(given[lane] ^ (butterfly ? lane : 0)) % lanes]; });
  };
}

Step voteAny(Warp &warp) {
  warp.requireConverged();
  return warp.fill([any = warp.ballot(0) != 0](int) { return Bits{any}; });
}

/// The manual promises one lane, always the same, but not which.
Step elect(Warp &warp) {
  warp.requireConverged();
  return warp.fill([](int lane) { return Bits{lane == 5}; });
}

Semantics setMaxRegisters(const Op &op) {
  const int64_t count = op.integer("count");
  if (count < 24 || count > 256 || count % 8 != 0)
    fault("setmaxnreg takes a multiple of 8 from 24 to 256, not ", count);
  return converge;
}

Step waitForGrid(Warp &warp) {
  warp.block.early = warp.block.grid.memory.early = false;
  return Step::Next;
}

} // namespace

void addWarpOps(Decoders &d) {
  d["ptx.elect"] = always(elect);
  d["ptx.shuffle"] = shuffle;
  d["ptx.vote_any"] = always(voteAny);
  d["ptx.setmaxnreg"] = setMaxRegisters;
  d["ptx.grid_wait"] = always(waitForGrid);
  // The model takes an early kernel to start as early as it can, wherever this stands.
  d["ptx.launch_dependents"] = always([](Warp &) { return Step::Next; });
}

} // namespace lanewise::simulator::nvidia
