#pragma once

#include "runtime/Artifact/CudaTarget.h"
#include "templates/Kit/Target.h"

#include "mlir/IR/Operation.h"

namespace lanewise {

inline const CudaTarget &chipOf(const Target &target) { return *findCudaTarget(target.name); }

/// Whether it has elect, try_wait, stmatrix, griddepcontrol and conversions of e4m3.
inline bool isSm90OrLater(const Target &target) { return chipOf(target).leastCapability >= 90; }

/// The target that a pass's option names. Null, with an error on `root`, unless it is NVIDIA's.
inline const Target *findChip(mlir::Operation *root, const std::string &name) {
  if (findCudaTarget(name))
    return findTarget(name);
  root->emitError("unknown GPU target '") << name << "'";
  return nullptr;
}

} // namespace lanewise
