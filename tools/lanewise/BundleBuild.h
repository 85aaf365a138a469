#pragma once

#include "runtime/Bundle/Bundle.h"
#include "tools/lanewise/BundleManifest.h"

namespace lanewise::cli {

/// Compiles each distinct job once, `threads` at a time. The result does not depend on the order of
/// the jobs, or on which is done first.
std::vector<BundleEntry> buildEntries(const std::vector<BundleJob> &jobs, int threads);

} // namespace lanewise::cli
