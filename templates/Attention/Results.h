#pragma once

#include "templates/Attention/OnlineSoftmax.h"
#include "templates/Attention/Planner.h"
#include "templates/Attention/Work.h"

namespace lanewise {

/// Normalises `out` and writes it with its LSE: to the caller's tensors, or for a range of a cut
/// sequence to the workspace. `planner` is null where nothing is cut.
void storeResults(KernelBuilder &k, const Operands &tensors, const Planner *planner,
                  const Work &work, const OnlineSoftmax &softmax, const Val &out);

} // namespace lanewise
