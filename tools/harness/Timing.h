#pragma once

#include "tools/harness/Launch.h"

namespace lanewise::harness {

struct Timing {
  double seconds = 0; ///< Of one launch: the median over replays of a graph of many.
  int64_t copies = 0; ///< Of the tensors, which the launches take in turn to defeat the caches.
};

/// Afterwards the host tensors hold the outputs of the last replay. `before` is a snapshot of them.
Timing timeKernel(const CompiledKernel &kernel, Device &device, const Tensors &before,
                  const Tensors &tensors, const Scalars &scalars);

/// Bytes read and written each second by a large copy within the device.
double measureCopyRate(Device &device);

} // namespace lanewise::harness
