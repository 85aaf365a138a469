// Seeded contents for tensors. An element depends on the seed, the name and its place alone, so it
// is the same for any strides and any number of threads.
#pragma once

#include "tools/harness/HostTensor.h"

#include <string_view>

namespace lanewise::harness {

/// Normally distributed, with mean 0.
void fillNormal(const HostTensor &tensor, uint64_t seed, std::string_view name,
                double deviation = 1);

/// Floats are normal, and booleans true three times in four. Integers are ids from 0 to 7 that
/// never fall along the last axis, as a document's or a segment's do.
void fillAux(const HostTensor &tensor, uint64_t seed, std::string_view name);

} // namespace lanewise::harness
