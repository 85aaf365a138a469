// The tensors that attention and its backward pass share.
#pragma once

#include "tools/harness/Operation.h"

namespace lanewise::harness {

/// What attention reads in either direction, and its hints.
ArgumentNames attentionArguments(const Spec &spec);
Tensors attentionInputs(const Spec &spec, const Shape &shape, const Scalars &scalars,
                        uint64_t seed);
/// Adds `out` and `lse`.
void addAttentionResults(const Spec &spec, Tensors &tensors);

} // namespace lanewise::harness
