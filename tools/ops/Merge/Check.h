#pragma once

#include "tools/reference/Check.h"

namespace lanewise::reference {

CheckReport checkMerge(const Views &before, const Views &after);

} // namespace lanewise::reference
