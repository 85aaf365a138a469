#include "runtime/Bundle/BundleTarget.h"

#include "runtime/Artifact/CudaTarget.h"
#include "runtime/Error.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

namespace lanewise {
namespace {

std::string_view fromEnvironment(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

const CpuLevel *levelOf(std::string_view architecture) {
  return std::ranges::find(cpuLevels, architecture, &CpuLevel::architecture);
}

} // namespace

std::ptrdiff_t hostLevel() {
#ifdef __x86_64__
  __builtin_cpu_init();
  std::ptrdiff_t best = __builtin_cpu_supports("x86-64-v3") ? 1 : 0;
  if (__builtin_cpu_supports("x86-64-v4"))
    best = 2;
  const std::string_view name = fromEnvironment("LANEWISE_CPU_ISA");
  const auto *limit = std::ranges::find(cpuLevels, name, &CpuLevel::isa);
  if (!name.empty() && limit == cpuLevels.end())
    throw badInput("LANEWISE_CPU_ISA is '" + std::string(name) +
                   "', but must be sse2, avx2 or avx512");
  return std::min(best, limit - cpuLevels.begin());
#else
  throw badInput("the cpu target needs an x86-64 machine");
#endif
}

std::string targetOf(const std::string &target, const std::string &architecture) {
  if (target != "cpu")
    return target;
  const CpuLevel *level = levelOf(architecture);
  return "cpu-" + (level == cpuLevels.end() ? architecture : std::string(level->isa));
}

std::string targetOf(const BundleEntry &entry) {
  return targetOf(entry.artifact->target, entry.request.architecture);
}

std::string targetOf(const Device &device) {
  const std::string target = device.target();
  return target == "cpu" ? "cpu-" + std::string(cpuLevels.at(hostLevel()).isa) : target;
}

int fitOf(const BundleEntry &entry, const Device &device) {
  const std::string &target = entry.artifact->target;
  if (!device.runs(target))
    return 0;
  if (target == "cpu") {
    const std::ptrdiff_t level = levelOf(entry.request.architecture) - cpuLevels.begin();
    return level <= hostLevel() ? static_cast<int>(level) + 1 : 0;
  }
  if (target == device.target())
    return std::numeric_limits<int>::max();
  // A target that the user chose has no substitute.
  if (!fromEnvironment("LANEWISE_CUDA_TARGET").empty())
    return 0;
  const CudaTarget *other = findCudaTarget(target);
  return other ? 1 + static_cast<int>(cudaTargets.end() - other) : 1;
}

} // namespace lanewise
