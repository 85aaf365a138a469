#include "tests/simulator/Amd/Amd.h"

#include "tests/simulator/Amd/ComputeUnit.h"

namespace lanewise::simulator::amd {
namespace {

InstructionSet build() {
  InstructionSet set{.lanes = lanes, .sharedBytes = 64 * 1024, .makeUnits = [](const Block &block) {
                       return std::make_unique<ComputeUnit>(block);
                     }};
  addThreadOps(set.decoders, "amd");
  for (auto *add : {addArithmetic, addDataOps, addBarrier, addWaveOps, addNumberOps})
    add(set.decoders);
  return set;
}

} // namespace

const InstructionSet &instructionSet() {
  static const InstructionSet set = build();
  return set;
}

} // namespace lanewise::simulator::amd
