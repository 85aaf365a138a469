#pragma once

#include "tests/simulator/Machine.h"

namespace lanewise::simulator::nvidia {

/// The `ptx` dialect as the PTX manual defines its instructions. Without `hopper`, those that need
/// sm_90 are left out.
const InstructionSet &instructionSet(bool hopper);

} // namespace lanewise::simulator::nvidia
