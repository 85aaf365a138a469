#pragma once

#include "tools/ops/SparseMla/Call.h"
#include "tools/reference/Check.h"

namespace lanewise::reference {

/// Notes the first fault of each of a sparse MLA's index tensors. Gives whether the result is still
/// specified. An index that is skipped is no fault.
bool checkIndices(const MlaCall &call, CheckReport &report);

} // namespace lanewise::reference
