// What the fuzzers of bundles and of cache entries share.
#pragma once

#include "runtime/Artifact/Artifact.h"

#include <memory>
#include <string_view>

namespace lanewise::fuzz {

/// The file with its checksum made right, which no mutation would manage.
std::string withChecksum(std::string_view file);

/// Loads and launches the artifact on a device that runs nothing. Errors are ignored.
void exercise(const std::shared_ptr<const Artifact> &artifact);

} // namespace lanewise::fuzz
