// A table that says, for each cell of scores, whether the mask keeps none, some or all of them. A
// kernel fills it by running the mask on every score.
//
// It is the caller's `mask_tiles`, which is only read, or `mask_tiles_out`. With neither, it lies
// in the workspace where many heads and batch rows share it, and otherwise there is none.
#pragma once

#include "templates/Kit/Masks/Bounds.h"
#include "templates/Kit/Planning/Work.h"
#include "templates/Kit/Schedules/TileSchedule.h"

namespace lanewise {

class Cells {
public:
  /// In a launch where `unasked` holds, a table may lie `offset` bytes into the workspace. The
  /// batch is dense.
  Cells(lw::Attends op, const TileSchedule &schedule, const Target &target, const Formula &offset,
        const Formula &unasked);

  Formula bytes() const;
  void buildKernel(mlir::ModuleOp variant) const;

  /// Whether this launch has a table.
  Val exist(KernelBuilder &k) const;
  Verdict read(KernelBuilder &k, const Val &batch, const Ends &heads, const Ends &queries,
               const Ends &keys) const;

private:
  enum Axis { Batch, Head, Row, Column };

  Val cell(KernelBuilder &k, const Vals &indices) const;
  Val classify(KernelBuilder &k, const Sequence &sequence, const Val &head, const Val &row,
               const Val &column) const;

  mutable lw::Attends op;
  const TileSchedule &schedule;
  const Target &target;
  Operands tensors;
  /// The cells that can differ along each axis. The rest are copies.
  std::array<Formula, 4> distinct;
  Formula inWorkspace, address;
  std::array<Formula, 4> strides;
};

} // namespace lanewise
