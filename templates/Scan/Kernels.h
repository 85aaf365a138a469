// The kernels of a scan. Each function appends one or more to a variant.
#pragma once

#include "templates/Kit/Schedules/Schedule.h"
#include "templates/Scan/Scan.h"

namespace lanewise {

struct ScanSchedule : ScheduleBasics {
  int stages = 1;    ///< Of chunks on their way to a block that carries a state.
  int residents = 1; ///< Of such blocks on a core.
  int segments = 0;  ///< Into which each sequence is cut; 0 leaves it to the launch's sizes.
  int preparers = 1; ///< The blocks on a core that find a chunk's T, with decay by head.
  int gradientStages = 1, gradientResidents = 1;

  static llvm::ArrayRef<Field<ScanSchedule>> fields();
};

/// Fails a synchronous target's launch for what its index tensors hold.
void buildScanCheck(mlir::ModuleOp variant, const Scan &scan);
/// Zeroes the packed tokens that are in no sequence, and the gradients of the `learnt` tensors.
void buildScanClear(mlir::ModuleOp variant, const Scan &scan,
                    llvm::ArrayRef<lw::AuxOp> learnt = {});

/// Takes the tokens one at a time, in float32.
void buildScanSteps(mlir::ModuleOp variant, const Scan &scan);

/// Finds, for all chunks at once, what does not depend on the state.
void buildChunkPreparation(mlir::ModuleOp variant, const Scan &scan, const ScanSchedule &schedule);

enum class Direction { Forward, Reverse };

/// Carries the state through each sequence's chunks, or in reverse its gradient.
void buildCarry(mlir::ModuleOp variant, const Scan &scan, const ScanSchedule &schedule,
                Direction direction);
/// Makes the buffers that its kernel would.
void sketchCarry(KernelBuilder &k, const Scan &scan, const ScanSchedule &schedule);
Formula scanWorkspaceBytes(const Scan &scan, const ScanSchedule &schedule);

/// Finds each chunk's gradients, from its state and that state's gradient.
void buildChunkGradients(mlir::ModuleOp variant, const Scan &scan, const ScanSchedule &schedule);
/// Whether those of `q` and `k` still need `buildGroupSums`.
inline Formula needsGroupSums(const Scan &scan) {
  return scan.normalises ? "1" : "(" + scan.group + " > 1)";
}
/// Sums them over each group of heads, and takes them back through the norms.
void buildGroupSums(mlir::ModuleOp variant, const Scan &scan);

} // namespace lanewise
