#pragma once

#include "runtime/Launch/Program.h"

#include <mutex>
#include <vector>

namespace lanewise {

/// A program that keeps its last results. Most launches differ from the one before in addresses
/// alone, and then only what reads an address is computed again.
class ProgramMemo {
public:
  ProgramMemo(Program program, const Inputs &inputs);

  /// Does what Program::run does. Safe from any thread, and neither waits nor allocates.
  void run(Slots &slots) const;

private:
  size_t inputCount;
  std::vector<Slot> addresses;
  Program whole, readsAddresses;

  mutable std::mutex mutex;
  /// The inputs and results of the last whole run, once `filled`.
  mutable std::vector<int64_t> last;
  mutable bool filled = false;
};

} // namespace lanewise
