// What a state update's index tensors allow it to write, and their faults.
#pragma once

#include "tools/ops/StateUpdate/Call.h"
#include "tools/reference/Check.h"

namespace lanewise::reference {

/// Notes the first fault of each kind. Gives whether the result is still specified.
bool checkIndices(const StateCall &call, CheckReport &report);

/// Notes, for each written tensor, the first change to a part that no row writes.
void checkUntouched(const StateCall &before, const StateCall &after, CheckReport &report);

} // namespace lanewise::reference
