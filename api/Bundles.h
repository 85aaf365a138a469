// Finding a kernel in open bundles. Nothing here needs LLVM.
#pragma once

#include "compiler/Frontend/Spec.h"
#include "runtime/Bundle/Bundle.h"
#include "runtime/Devices/Device.h"

#include <map>

struct lw_bundle {
  explicit lw_bundle(std::string given);

  std::string path;
  std::vector<lanewise::BundleEntry> entries;
  /// Each entry's spec in this release's normal form, which need not be that of the release that
  /// wrote it. Empty for a spec that only a later release reads; its names still find it.
  std::vector<std::string> specs;
};

namespace lanewise {

using Bundles = std::vector<const lw_bundle *>;

/// Those of LANEWISE_BUNDLES. Each is read once, and lives as long as the process.
Bundles bundlesOfEnvironment();

/// The best fit for `device`, and of equal ones the first; or null.
std::shared_ptr<const Artifact> findBySpec(const Bundles &bundles, const Spec &spec,
                                           const std::map<std::string, int64_t> &schedule,
                                           const Device &device);

std::vector<Override> overridesOf(const std::map<std::string, int64_t> &schedule);

std::string describeRequest(const Spec &spec, const std::map<std::string, int64_t> &schedule);

/// One line: the target, the names, the spec and its overrides.
std::string describeEntry(const BundleEntry &entry);

/// What was asked for, and what is there.
std::string describeMiss(const Bundles &bundles, const std::string &wanted, const Device &device);

} // namespace lanewise
