#pragma once

#include "templates/Kit/Ir/KernelBuilder.h"

namespace lanewise {

/// `value` unchanged, but known only once all the `loaded` scalars and vectors have arrived.
///
/// To save registers, a GPU's assembler puts a load off until just before its use, whatever the
/// order it was written in, and each such load costs a round trip to memory. It must issue all of
/// these before anything that depends on the result.
Val onceLoaded(KernelBuilder &k, const Val &value, llvm::ArrayRef<Val> loaded);

} // namespace lanewise
