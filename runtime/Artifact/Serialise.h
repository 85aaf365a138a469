// An artifact as bytes: "LANEWISE", a format version, the SHA-256 of the rest, a label, the
// artifact. Every number takes 8 little-endian bytes, and a string or list starts with its length.
#pragma once

#include "runtime/Artifact/Artifact.h"

#include <string>
#include <string_view>

namespace lanewise {

/// `label` says what the artifact was built for, so that a renamed file is not taken for another.
std::string serialise(const Artifact &artifact, const std::string &label);

/// Bad input, with the cause, unless `bytes` is exactly what `serialise` gave for `label`.
Artifact deserialise(std::string_view bytes, const std::string &label);

} // namespace lanewise
