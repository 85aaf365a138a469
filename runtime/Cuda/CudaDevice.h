#pragma once

#include "runtime/Cuda/Driver.h"
#include "runtime/Device.h"

namespace lanewise {

/// A GPU, used through its primary context: the one that the CUDA runtime and PyTorch use. An
/// empty `target` means its best.
Device &cudaDevice(int index, std::string_view target);

namespace cuda {

/// The module is never unloaded, since a queued launch or a captured graph may still use it.
std::shared_ptr<const LoadedKernel> loadKernel(Handle context, const Kernel &kernel, bool fromPtx);

std::unique_ptr<Stream> newStream(Handle context);

/// Gives `handle` to `destroy`, with `context` current, when its last owner goes.
std::shared_ptr<void> own(Handle context, Handle handle, std::function<void(Handle)> destroy);

} // namespace cuda
} // namespace lanewise
