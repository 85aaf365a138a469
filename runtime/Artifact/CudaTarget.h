// NVIDIA's targets, as the compiler and the runtime both know them.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

namespace lanewise {

struct CudaTarget {
  std::string_view name;
  /// The earliest architecture that has its instructions, and that of its cubin. A card that cannot
  /// load the cubin assembles the PTX.
  std::string_view ptx, cubin;
  /// The compute capabilities that run it, times ten.
  int leastCapability = 0, mostCapability = 0;
  /// The most shared memory that a block takes.
  int sharedBytes = 0;

  /// That takes an architecture which is for one compute capability alone.
  [[nodiscard]] constexpr bool movesRegisters() const { return ptx.ends_with('a'); }
};

constexpr int anyLater = 1 << 10;

/// Best first.
constexpr std::array<CudaTarget, 7> cudaTargets = {{
    {"sm_90a", "sm_90a", "sm_90a", 90, 90, 227 * 1024},
    {"sm_100", "sm_90a", "sm_100a", 90, 121, 227 * 1024},
    {"sm_120", "sm_90a", "sm_120a", 90, 121, 99 * 1024},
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

/// The first version of PTX that knows an architecture which moves registers.
constexpr std::string_view firstPtxFor(std::string_view architecture) {
  constexpr std::array<std::array<std::string_view, 2>, 4> versions = {
      {{"sm_90a", "8.0"}, {"sm_100a", "8.6"}, {"sm_120a", "8.7"}, {"sm_110a", "9.0"}}};
  for (const auto &[name, version] : versions)
    if (name == architecture)
      return version;
  return "8.8"; // That of sm_103a and sm_121a.
}

/// `ptx`, for another of the architectures that move registers, such as "sm_121a". Its version is
/// raised to the first that knows that one. Other PTX needs no change to run on a later card.
inline std::string retargeted(std::string ptx, std::string_view architecture) {
  const std::string_view lead = "\n.target ";
  const size_t line = ptx.find(lead), name = line + lead.size(), end = ptx.find('\n', name);
  if (line == std::string::npos || end == std::string::npos || ptx[end - 1] != 'a')
    return ptx;
  ptx.replace(name, end - name, architecture);
  const std::string_view least = firstPtxFor(architecture);
  const size_t version = line - least.size();
  return ptx.compare(version, least.size(), least) < 0 ? ptx.replace(version, least.size(), least)
                                                       : ptx;
}

} // namespace lanewise
