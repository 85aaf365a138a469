// The link from LLVM's relocatable object to what AMD's loader takes.
#pragma once

#include "runtime/Artifact/Artifact.h"

#include <string>

namespace lanewise {

/// Sets the kernel's code, format, registers and spills from an object that holds it alone. Throws
/// Error if the object needs more of a linker than one kernel's does.
///
/// lld would do, but it keeps global state, works on files, and may end the process.
void linkCodeObject(const std::string &object, Kernel &kernel);

} // namespace lanewise
