#pragma once

#include "compiler/Schedule/Overrides.h"
#include "templates/SparseMla/Schedule.h"
#include "templates/Kit/Target.h"

namespace lanewise {

/// The one variant of `op`. Fails, with a diagnostic that names the value, if the target cannot run
/// the op or an override.
mlir::FailureOr<std::vector<MlaSchedule>>
scheduleSparseMla(lw::SparseMlaOp op, const Target &target, const Overrides &overrides);

} // namespace lanewise
