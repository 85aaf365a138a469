// The schedules that `lanewise tune` tries.
#pragma once

#include "compiler/Frontend/Spec.h"
#include "runtime/Cache/Tunings.h"

namespace lanewise::cli {

/// The op's rounds, under the names that the variant's overrides have.
std::vector<Round> roundsFor(const Spec &spec, const std::string &target,
                             const std::string &variant);

/// The overrides of `tuning` that do not reach this variant.
Tuning ofOtherVariants(const Spec &spec, Tuning tuning, const std::string &variant);

} // namespace lanewise::cli
