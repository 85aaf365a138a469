// NVIDIA's assembler, run as a program.
#pragma once

#include "runtime/Artifact.h"

#include <string>
#include <string_view>

namespace lanewise {

/// LANEWISE_PTXAS if it is set (to nothing, for none), else the first ptxas in CUDA_HOME, on the
/// PATH or in /usr/local/cuda. Empty if there is none.
std::string findPtxas();

/// Tells one build of the program from another, without running it.
std::string identifyPtxas(const std::string &program);

/// Sets the kernel's cubin, registers and spills. Throws Error.
void runPtxas(const std::string &program, const std::string &ptx, std::string_view architecture,
              Kernel &kernel);

} // namespace lanewise
