#pragma once

#include "compiler/Target/Amd/Passes.h"
#include "compiler/Target/Backend.h"

namespace lanewise {

std::unique_ptr<Backend> createAmdBackend(const Target &target);

} // namespace lanewise
