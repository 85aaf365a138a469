// One latent in a cache of any format.
#pragma once

#include "tools/ops/SparseMla/Call.h"

namespace lanewise::reference {

/// The last size of a cache.
int64_t tokenSizeOf(const Spec &spec);

/// Zeros when the entry's page is outside the cache.
std::vector<float> loadLatent(const MlaCall &call, MlaSource source, int64_t b, int64_t entry);
/// Of a spec with a `kv_format`. No element of the latent is larger than 3.
void storeLatent(const MlaCall &call, MlaSource source, int64_t b, int64_t entry,
                 const std::vector<float> &latent);

} // namespace lanewise::reference
