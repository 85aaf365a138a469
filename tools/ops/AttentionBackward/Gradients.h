// The gradients of a whole call, or of a sample of its queries and keys.
#pragma once

#include "tools/ops/AttentionBackward/Sum.h"
#include "tools/reference/Check.h"

#include <functional>
#include <span>

namespace lanewise::reference {

/// Gets an output's name, the address of some adjacent elements of it, and what they should be. It
/// is called by one thread at a time.
using GradientVisitor = std::function<void(const std::string &, std::byte *, std::span<const Sum>)>;

/// Visits what the budget affords. Every score adds to a learnt tensor's gradient, so that is left
/// out when they are sampled. The report has the count of rows and the faults of the mods' indices.
CheckReport visitGradients(const Call &call, const CheckOptions &options,
                           const GradientVisitor &visit);

} // namespace lanewise::reference
