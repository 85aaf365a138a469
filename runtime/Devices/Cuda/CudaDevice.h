#pragma once

#include "runtime/Devices/Cuda/Driver.h"
#include "runtime/Devices/Gpu/Modules.h"

namespace lanewise {

/// A GPU, used through its primary context: the one that the CUDA runtime and PyTorch use. An
/// empty `target` means its best.
Device &cudaDevice(int index, std::string_view target);

namespace cuda {

/// `context` is current. Where the driver refuses a cubin, it gets the kernel's PTX.
std::shared_ptr<Module> loadKernel(Modules &owner, Handle context, const Kernel &kernel);

} // namespace cuda
} // namespace lanewise
