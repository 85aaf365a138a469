#pragma once

#include "tools/ops/StateUpdate/Call.h"
#include "tools/reference/Check.h"
#include "tools/reference/Survey.h"
#include "tools/reference/Work.h"

namespace lanewise::reference {

/// Every element of the written tensors that no row writes must keep its bits.
CheckReport checkStateUpdate(const Spec &spec, const Views &before, const Views &after,
                             const Scalars &scalars = {});
AuxReach auxReach(const StateCall &call);
/// 5 FLOP for each element of the state and each token.
Work measureWork(const StateCall &call);

} // namespace lanewise::reference
