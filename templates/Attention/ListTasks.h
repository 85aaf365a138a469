// The work of an attention over key lists, which shapes alone decide.
//
// A task is a tile of the rows that share a list: a block's queries, and within each a group's
// heads. Where tasks are few, each list is cut into ranges of its places. A place is one key of one
// entry, and a Work's `kvBegin` and `kvEnd` count those.
#pragma once

#include "templates/Attention/Op.h"
#include "templates/Kit/Merging/Combine.h"
#include "templates/Kit/Planning/Work.h"
#include "templates/Kit/Schedules/TileSchedule.h"

namespace lanewise {

class ListTasks {
public:
  ListTasks(lw::AttentionOp op, const Operands &tensors, const TileSchedule &schedule);

  /// Holds unless the partial results are too many to number.
  Condition fits() const;
  Formula workspaceBytes() const;
  Formula grid() const { return count + " * " + splits; }

  /// Runs `body` with this block's work, unless it has no rows. `check` sees its sequence.
  void atBlock(ContentCheck &check, llvm::function_ref<void(const Work &)> body) const;
  /// The key at a place of the work's list, or -1 for padding. The sequence must have keys.
  Val keyAt(KernelBuilder &k, const Work &work, const Val &place) const;
  RowResult part(KernelBuilder &k, const Val &index) const;

  void addContentCheck(mlir::ModuleOp variant, const Target &target) const;
  void buildMerge(mlir::ModuleOp variant, const Target &target) const;

private:
  Work workOf(ContentCheck &check, const Val &task, const Val &split) const;

  const Operands &tensors;
  const TileSchedule &schedule;
  RowTensor lists;
  int queryBlock, keyBlock;
  Formula tiles, count; ///< The tasks of one list, and all.
  Formula places, span, splits;
  Formula slotRows, parts; ///< The rows of partial results of one task and range, and all.
};

} // namespace lanewise
