#pragma once

#include "templates/Kit/Ir/KernelBuilder.h"
#include "templates/Kit/Schedules/Schedule.h"
#include "templates/SparseMla/Op.h"

namespace lanewise {

struct MlaSchedule : ScheduleBasics {
  int cols = 0; ///< Latents in a tile.
  int stages = 1;
  int weightStages = 1;
  /// Whether a tile's weights are held back until the next tile's scores are done, so that the
  /// next softmax runs under their matmul.
  int overlap = 0;
  int rows = lw::planHeads; ///< The heads of a query block that are taken at once.

  static llvm::ArrayRef<Field<MlaSchedule>> fields();
  std::string describe() const;

  /// Of the threads that hold a tile of scores.
  int scorers(const Target &target) const {
    return target.lanes > 1 ? rows / target.groupRows * target.groupThreads : 1;
  }
};

/// The first stage of each. Only a target with roles has the last two.
struct MlaBuffers {
  MlaBuffers(KernelBuilder &k, lw::SparseMlaOp op, const MlaSchedule &schedule);

  Val query, latents, weights, factors;
};

} // namespace lanewise
