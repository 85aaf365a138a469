// Tests fill memory with 0xFF bytes, which are NaN, to see what a launch writes.
#pragma once

#include "tools/harness/Operation.h"

namespace lanewise::harness {

/// Fills with NaN each output that is not also an input, under its own name or another.
void poisonOutputs(const Spec &spec, const Tensors &tensors);

/// The offset in bytes from `data` of the first byte outside the elements that is no longer 0xFF.
std::optional<int64_t> firstStrayByte(const HostTensor &tensor);

} // namespace lanewise::harness
