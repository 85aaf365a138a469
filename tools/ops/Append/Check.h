#pragma once

#include "templates/Append/Spec.h"
#include "tools/reference/Check.h"

namespace lanewise::reference {

CheckReport checkAppend(const Spec &spec, const Views &before, const Views &after,
                        const Scalars &scalars = {});

} // namespace lanewise::reference
