// The schedules that `lanewise tune` tries.
#pragma once

#include "compiler/Frontend/Spec.h"
#include "runtime/Cache/Tunings.h"

namespace lanewise::cli {

/// Changes that are each tried on the best schedule of the rounds before.
using Round = std::vector<Tuning>;

/// One list serves every GPU, since a target refuses what it cannot run.
std::vector<Round> roundsFor(const Spec &spec, const std::string &target,
                             const std::string &variant);

/// The overrides of `tuning` that do not reach this variant.
Tuning ofOtherVariants(Tuning tuning, const std::string &variant);

} // namespace lanewise::cli
