#pragma once

#include "tools/ops/SparseMla/Call.h"
#include "tools/reference/Check.h"
#include "tools/reference/Survey.h"
#include "tools/reference/Work.h"

namespace lanewise::reference {

/// As for attention.
CheckReport checkMla(const MlaCall &call, const CheckOptions &options = {});
AuxReach auxReach(const MlaCall &call);
/// A latent counts once, however many queries attend to it.
Work measureWork(const MlaCall &call);

} // namespace lanewise::reference
