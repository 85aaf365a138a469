#pragma once

#include "compiler/Target/Backend.h"
#include "compiler/Target/Nvidia/Passes.h"

namespace lanewise {

std::unique_ptr<Backend> createNvidiaBackend(const Target &target);

} // namespace lanewise
