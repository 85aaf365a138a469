#include "tests/simulator/Nvidia/Nvidia.h"

#include "tests/simulator/Nvidia/Multiprocessor.h"

namespace lanewise::simulator::nvidia {
namespace {

InstructionSet build(const CudaTarget &target) {
  InstructionSet set{
      .lanes = lanes,
      .sharedBytes = target.sharedBytes,
      .takePromises = {"ptx.wgmma", "ptx.wgmma_wait"},
      .makeUnits = [](const Block &block) { return std::make_unique<Multiprocessor>(block); }};
  for (auto *add : {addArithmetic, addDataOps, addWarpOps, addNumberOps, addMemoryOps, addBarriers,
                    addMatrixOps, addStoreOps})
    add(set.decoders);
  addThreadOps(set.decoders, "ptx");
  const auto needs = [&](bool has, std::initializer_list<const char *> names) {
    if (!has)
      for (const char *name : names)
        set.decoders.erase(name);
  };
  needs(target.movesRegisters(), {"ptx.setmaxnreg"});
  needs(target.cubin == "sm_90a", {"ptx.wgmma", "ptx.wgmma_wait"});
  needs(target.leastCapability >= 90,
        {"ptx.elect", "ptx.stmatrix", "ptx.tma_load", "ptx.fence_proxy", "ptx.mbarrier_expect",
         "ptx.launch_dependents", "ptx.grid_wait", "ptx.tma_store", "ptx.bulk_commit",
         "ptx.bulk_wait", "ptx.fence_global_proxy"});
  needs(target.leastCapability >= 89, {"ptx.pack_e4m3", "ptx.unpack_e4m3"});
  return set;
}

} // namespace

void CopyQueue::landUpTo(size_t count, SharedMemory &shared) {
  for (; landed < count; ++landed, flying.pop_front())
    shared.land(flying.front().target, flying.front().data.data(), flying.front().bytes);
}

Mbarrier &Multiprocessor::mbarrierAt(Bits address) {
  const auto found = mbarriers.find(address);
  if (found == mbarriers.end())
    fault("no mbarrier has been initialised at shared byte ",
          int64_t(address - SharedMemory::base));
  return found->second;
}

void Multiprocessor::finish() const {
  for (const auto &[address, barrier] : mbarriers)
    if (!barrier.boxes.empty())
      fault("missing wait: block ", block.index,
            " ends with a TMA copy in flight, on the mbarrier ", "at shared byte ",
            address - SharedMemory::base);
  for (const auto &[thread, queue] : stores)
    for (size_t i = queue.groups.size(); i-- > 0;) {
      if (i >= queue.read && !queue.groups[i].empty())
        fault("missing wait: block ", block.index, " ends while a TMA store of thread ", thread,
              " may still read shared memory");
      deliver(queue.groups[i], block.grid.memory);
    }
  for (size_t i = 0; i < warps.size(); ++i) {
    if (warps[i].completed != warps[i].issued)
      fault("missing wait: warp ", i, " of block ", block.index, " ends with a wgmma in flight");
    if (warps[i].issued != warps[i - i % groupWarps].issued)
      fault("divergent: warp ", i, " of block ", block.index,
            " issued another number of wgmmas than its warpgroup's first");
  }
}

const InstructionSet &instructionSet(const CudaTarget &target) {
  static std::map<std::string_view, InstructionSet> sets;
  if (!sets.contains(target.name))
    sets.emplace(target.name, build(target));
  return sets.at(target.name);
}

} // namespace lanewise::simulator::nvidia
