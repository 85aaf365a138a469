#pragma once

#include "tools/harness/Inputs.h"
#include "tools/ops/StateUpdate/Call.h"

namespace lanewise::harness {

/// A state update's random inputs, but for its aux tensors. A is negative and the default step
/// positive, so the state stays near 1 however often it is updated.
Tensors randomStateInputs(const Spec &spec, const Shape &shape, const Scalars &scalars,
                          uint64_t seed);

} // namespace lanewise::harness
