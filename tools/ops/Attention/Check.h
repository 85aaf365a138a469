#pragma once

#include "tools/reference/Check.h"
#include "tools/reference/Survey.h"
#include "tools/reference/Work.h"

namespace lanewise::reference {

/// Packed output rows that belong to no sequence must still be 0xFF bytes.
CheckReport check(const Call &call, const CheckOptions &options = {});
AuxReach auxReach(const Call &call);
/// 2 * (head_dim + v_head_dim) FLOP for each kept score.
Work measureWork(const Call &call);

} // namespace lanewise::reference
