// Which of a bundle's targets a device should run.
#pragma once

#include "runtime/Bundle/Bundle.h"
#include "runtime/Devices/Device.h"

#include <array>

namespace lanewise {

struct CpuLevel {
  std::string_view isa; ///< As LANEWISE_CPU_ISA spells it.
  std::string_view architecture;
};

/// Each has all the instructions of those before it.
constexpr std::array<CpuLevel, 3> cpuLevels = {
    {{"sse2", "x86-64"}, {"avx2", "x86-64-v3"}, {"avx512", "x86-64-v4"}}};

/// The index of the best level that this machine runs, and that LANEWISE_CPU_ISA allows.
std::ptrdiff_t hostLevel();

/// As a manifest spells it: "sm_80", or "cpu-avx2".
std::string targetOf(const std::string &target, const std::string &architecture);
std::string targetOf(const BundleEntry &entry);
std::string targetOf(const Device &device);

/// 0 if `device` cannot run the entry; otherwise, the higher the better.
int fitOf(const BundleEntry &entry, const Device &device);

} // namespace lanewise
