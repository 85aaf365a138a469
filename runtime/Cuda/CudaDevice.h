#pragma once

#include "runtime/Cuda/Driver.h"
#include "runtime/Device.h"

namespace lanewise {

/// A GPU, used through its primary context: the one that the CUDA runtime and PyTorch use. An
/// empty `target` means its best.
Device &cudaDevice(int index, std::string_view target);

namespace cuda {

std::shared_ptr<const LoadedKernel> loadKernel(Handle context, const Kernel &kernel, bool fromPtx);

} // namespace cuda
} // namespace lanewise
