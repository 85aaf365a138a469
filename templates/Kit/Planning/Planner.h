// Turns lengths into a work list, where the lengths are: on a GPU, in a kernel of one warp.
//
// A sequence's cost is its tiles of rows times its tiles of keys. Each sequence's keys are cut into
// as many ranges as give every core a few pieces of equal cost, and a piece is one tile of rows
// against one range. The list holds a record for each sequence, with running totals by which a
// piece, or a task of the merge, finds its sequence. A batch of one needs no list: whoever asks
// plans it.
//
// The workspace holds a header, the records, the partial results' LSEs and then their values. Where
// a launch has a `work_plan`, the header and the records lie there instead. They are kept if they
// were made for the same lengths and sizes, so that tensor can never give a wrong result.
#pragma once

#include "templates/Kit/Addressing/Operands.h"
#include "templates/Kit/Merging/Combine.h"
#include "templates/Kit/Schedules/TileSchedule.h"

namespace lanewise {

/// The last index below `count` at which `reached`, which holds up to some index, holds; or 0.
Val lastReached(KernelBuilder &k, const Val &count, llvm::function_ref<Val(const Val &)> reached);

struct SequencePlan : Sequence {
  Val kvBegin, span, splits; ///< Range i is `span` keys from `kvBegin + i * span`.
  Val firstPiece, firstTask, firstPart;
};

class Planner {
public:
  /// What the plan numbers: pieces of attention, and tasks of the merge.
  enum class List { Pieces, Tasks };

  /// Finds entries of one list, inside a kernel that runs after the planning one.
  class Reader {
  public:
    Reader(KernelBuilder &k, const Planner &planner, List list);

    Val size() const { return total; }
    /// Runs `body` with the sequence of entry `index`, and the entry's index within it.
    void find(const Val &index, llvm::function_ref<void(const SequencePlan &, Val)> body) const;

  private:
    KernelBuilder &k;
    const Planner &planner;
    List list;
    std::vector<Var> lone; ///< The record of a batch of one.
    Var total;
  };

  /// A `work_plan` has room for the header, and for a record of each sequence.
  static constexpr int headerBytes = 256, recordRoom = 64;

  Planner(const Operands &tensors, const TileSchedule &schedule);

  /// Holds unless the partial results are too many to number.
  Condition fits() const;
  Formula workspaceBytes() const;
  Formula hasWork() const;
  Formula hasList() const { return "(" + tensors.sequences.count() + " > 1)"; }
  Formula maySplit() const { return "(" + capacity + " > 0)"; }

  void buildKernel(mlir::ModuleOp variant, const Target &target) const;

  /// Of one kv head of a sequence.
  Val rowsOf(KernelBuilder &k, const Sequence &sequence) const;
  /// A counter that the planning kernel sets to 0.
  static Val queue(KernelBuilder &k) { return k.wideArgument("workspace"); }
  RowResult part(KernelBuilder &k, const Val &index) const;

private:
  Val recordAddress(KernelBuilder &k, const Val &batch) const;
  /// The header holds the queue's counter, then each list's size, then the `premises`.
  Val headerWord(KernelBuilder &k, size_t index) const;
  /// All that a plan depends on, but for its sequences.
  Vals premises(KernelBuilder &k) const;
  Val isUpToDate(KernelBuilder &k) const;
  void writePlan(KernelBuilder &k) const;

  Val tilesOf(KernelBuilder &k, const Sequence &sequence) const;
  Val keysBegin(KernelBuilder &k, const Sequence &sequence) const;
  Val costOf(KernelBuilder &k, const Sequence &sequence) const;
  /// Cuts a sequence's keys. The running totals are left at 0.
  SequencePlan cut(KernelBuilder &k, const Sequence &sequence, const Val &totalCost) const;
  /// Undoes the cut if its partial results, from `firstPart` on, overflow the workspace.
  void confine(KernelBuilder &k, SequencePlan &plan) const;
  Val partsOf(KernelBuilder &k, const SequencePlan &plan) const;
  Val lengthOf(KernelBuilder &k, const SequencePlan &plan, List list) const;

  const Operands &tensors;
  const TileSchedule &schedule;
  Formula capacity; ///< Rows of partial results.
  Formula lseOffset, valuesOffset;
  Formula home = "workspace"; ///< Of the header and the records.
};

} // namespace lanewise
