// NVIDIA's assembler, run as a program.
#pragma once

#include "runtime/Artifact/Artifact.h"

#include <string>
#include <string_view>
#include <vector>

namespace lanewise {

/// LANEWISE_PTXAS alone if it is set (to nothing, for none). Else those in CUDA_HOME, on the PATH,
/// in /usr/local/cuda and in Python's packages, in that order.
std::vector<std::string> findAllPtxas();

/// Tells these builds of the program from others, without running them.
std::string identifyPtxas(const std::vector<std::string> &programs);

/// "release 12.8", as the program says.
std::string releaseOf(const std::string &program);

/// Sets the kernel's cubin, registers and spills. Returns false if the program is of a release
/// that does not know this PTX or this architecture, and throws Error for any other failure.
bool runPtxas(const std::string &program, const std::string &ptx, std::string_view architecture,
              Kernel &kernel);

} // namespace lanewise
