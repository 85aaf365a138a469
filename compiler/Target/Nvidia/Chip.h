#pragma once

#include "templates/Kit/Target.h"

#include "mlir/IR/Operation.h"

namespace lanewise {

/// Whether it has elect, try_wait, griddepcontrol and conversions of e4m3.
inline bool isHopper(const Target &target) { return target.name == "sm_90a"; }

/// The target that a pass's option names. Null, with an error on `root`, unless it is NVIDIA's.
inline const Target *findChip(mlir::Operation *root, const std::string &name) {
  const Target *target = findTarget(name);
  if (target && target->lanes == 32)
    return target;
  root->emitError("unknown GPU target '") << name << "'";
  return nullptr;
}

} // namespace lanewise
