#pragma once

#include "tools/reference/Check.h"
#include "tools/reference/Survey.h"

namespace lanewise::reference {

/// Packed output rows that belong to no sequence must still be 0xFF bytes.
CheckReport check(const Call &call, const CheckOptions &options = {});

} // namespace lanewise::reference
