// One spec's inputs on a device, on which `lanewise tune` times and checks schedules.
#pragma once

#include "runtime/Cache/Tunings.h"
#include "tools/harness/Operation.h"
#include "tools/lanewise/Flags.h"

namespace lanewise::cli {

struct Candidate {
  Tuning tuning;
  std::shared_ptr<const Artifact> artifact; ///< Null if the compiler refused it.
  std::string refusal;
  double seconds = 0;
};

class Trial {
public:
  Trial(const Spec &spec, Device &device, const Settings &settings, uint64_t seed);

  /// Side by side, and past the cache, which would hand the losers on to bundles.
  [[nodiscard]] std::vector<Candidate> compileAll(const std::vector<Tuning> &tunings) const;
  /// The one that the inputs' shapes pick.
  [[nodiscard]] const Variant &variantOf(const Candidate &candidate) const;
  [[nodiscard]] double time(const Candidate &candidate) const;
  [[nodiscard]] reference::CheckReport check(const Candidate &candidate) const;

private:
  [[nodiscard]] CompiledKernel load(const Candidate &candidate) const;

  const Spec &spec;
  Device &device;
  uint64_t seed;
  harness::Scalars scalars;
  harness::Tensors before; ///< No launch writes to these.
};

} // namespace lanewise::cli
