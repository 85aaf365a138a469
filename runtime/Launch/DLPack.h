#pragma once

#include "runtime/Artifact/DType.h"

#include <dlpack/dlpack.h>

#include <optional>

namespace lanewise {

DLDataType toDLPack(DType type);
/// Empty for a type that Lanewise lacks, and for more than one lane.
std::optional<DType> fromDLPack(DLDataType type);

} // namespace lanewise
