#pragma once

#include "compiler/Schedule/Overrides.h"
#include "templates/StateUpdate/Schedule.h"
#include "templates/Kit/Target.h"

#include <vector>

namespace lanewise {

/// Overrides with this prefix are of the variant for small batches, and the rest of the others.
constexpr llvm::StringLiteral smallPrefix = "small_";

/// The variants of `op`, in the order their guards are tried. Fails, with a diagnostic that names
/// the value, if the target cannot run the op or an override.
mlir::FailureOr<std::vector<StateSchedule>>
scheduleStateUpdate(lw::StateUpdateOp op, const Target &target, const Overrides &overrides);

} // namespace lanewise
