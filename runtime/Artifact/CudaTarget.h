// NVIDIA's targets, as the compiler and the runtime both know them.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace lanewise {

struct CudaTarget {
  std::string_view name;
  /// The architectures of its PTX and of its cubin. A card that cannot load the cubin assembles the
  /// PTX, so that names the earliest architecture that has the instructions.
  std::string_view ptx, cubin;
  /// The compute capabilities that run it, times ten.
  int leastCapability = 0, mostCapability = 0;
  /// The most shared memory that a block takes.
  int sharedBytes = 0;
  /// Whether a card may get it unasked. Those that may not have had no kernel run on a GPU.
  bool isDefault = true;
};

constexpr int anyLater = 1 << 10;

/// Best first.
constexpr std::array<CudaTarget, 7> cudaTargets = {{
    {"sm_90a", "sm_90a", "sm_90a", 90, 90, 227 * 1024},
    {"sm_100", "sm_90", "sm_100", 90, anyLater, 227 * 1024, /*isDefault=*/false},
    {"sm_120", "sm_90", "sm_120", 90, anyLater, 99 * 1024, /*isDefault=*/false},
    {"sm_89", "sm_89", "sm_89", 89, anyLater, 99 * 1024},
    {"a100", "sm_80", "sm_80", 80, anyLater, 163 * 1024},
    {"sm_86", "sm_86", "sm_86", 86, anyLater, 99 * 1024},
    {"sm_80", "sm_80", "sm_80", 80, anyLater, 99 * 1024}, // Every card runs it.
}};

/// Null for any other name.
constexpr const CudaTarget *findCudaTarget(std::string_view name) {
  const auto *found = std::ranges::find(cudaTargets, name, &CudaTarget::name);
  return found == cudaTargets.end() ? nullptr : found;
}

} // namespace lanewise
