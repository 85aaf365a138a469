#pragma once

#include "tools/ops/SparseMla/Call.h"
#include "tools/reference/Check.h"
#include "tools/reference/Sequence.h"
#include "tools/reference/Survey.h"
#include "tools/reference/Work.h"

namespace lanewise::reference {

inline float queryScaleOf(const MlaCall &, const Row &) { return 1; }
/// Only the latents that the row's query attends to, which all of its heads share.
Sequence sequenceOf(const MlaCall &call, const Row &row);
/// As for attention.
CheckReport checkMla(const MlaCall &call, const CheckOptions &options = {});
AuxReach auxReach(const MlaCall &call);
/// A latent counts once, however many queries attend to it.
Work measureWork(const MlaCall &call);

} // namespace lanewise::reference
