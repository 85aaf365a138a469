#pragma once

#include "runtime/Devices/Cuda/Driver.h"
#include "runtime/Devices/Gpu/GpuDevice.h"

namespace lanewise {

/// A GPU, used through its primary context: the one that the CUDA runtime and PyTorch use. An
/// empty `target` means its best.
Device &cudaDevice(int index, std::string_view target);

namespace cuda {

/// The card is current. Where the driver refuses a cubin, it gets the kernel's PTX.
std::shared_ptr<Module> loadKernel(GpuDevice &device, int capability, const Kernel &kernel);

} // namespace cuda
} // namespace lanewise
