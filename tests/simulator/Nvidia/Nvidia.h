#pragma once

#include "runtime/Artifact/CudaTarget.h"
#include "tests/simulator/Machine.h"

namespace lanewise::simulator::nvidia {

/// The `ptx` dialect as the PTX manual defines its instructions. Those that the target's
/// architecture lacks are left out.
const InstructionSet &instructionSet(const CudaTarget &target);

} // namespace lanewise::simulator::nvidia
