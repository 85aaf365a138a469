#pragma once

#include "tests/simulator/Machine.h"

namespace lanewise::simulator::amd {

/// The `amd` dialect as AMD's MI300 manual defines its instructions.
const InstructionSet &instructionSet();

} // namespace lanewise::simulator::amd
