#pragma once

#include "tests/simulator/Machine.h"

namespace lanewise::simulator {

/// A kernel as a flat list of instructions over registers.
struct Program {
  /// Faults on an op that `set` lacks.
  Program(std::string_view text, const InstructionSet &set);
  Program(const Program &) = delete;
  Program &operator=(const Program &) = delete;

  const InstructionSet &set;
  Region body; ///< Its arguments are the first registers.
  std::vector<Instruction> instructions;
  int registers = 0;
};

} // namespace lanewise::simulator
