// The ends of a mask's `Keys` probes over each tile of keys, and over each group of as many tiles
// as a warp has lanes. A small kernel writes them into the workspace.
//
// There is a record for each group, and within that for each head if a probe varies with heads. A
// record has an entry for each tile and then one for the group; an entry has both ends of each
// probe. A counter follows the records.
#pragma once

#include "templates/Kit/Masks/Bounds.h"
#include "templates/Kit/Planning/Work.h"
#include "templates/Kit/Schedules/TileSchedule.h"

namespace lanewise {

/// The tiles in a group.
inline int groupTiles(const Target &target) { return target.lanes > 1 ? target.lanes : 32; }

class Summaries {
public:
  /// They lie `offset` bytes into the workspace, in a launch where they are `wanted`.
  Summaries(lw::Attends op, const TileSchedule &schedule, const Target &target, Formula offset,
            Formula wanted);

  Formula bytes() const;
  void buildKernel(mlir::ModuleOp variant) const;
  /// The address of a counter that the kernel sets to 0, or 0 where the kernel does not run.
  Formula counter() const;

  /// Binds the probes to their ends over a tile of `keys`, or with `whole` over their group. In a
  /// launch with no summaries, those are the widest.
  void read(KernelBuilder &k, Bounds &bounds, const Work &work, const Ends &keys,
            const Val &whole) const;

private:
  int groupKeys() const { return groupTiles(target) * schedule.cols; }
  int entryBytes() const;
  Formula recordBytes() const;
  Formula groups() const;
  Formula headSlices() const;
  Val firstGroup(KernelBuilder &k, const Sequence &sequence) const;
  Val sequenceOf(KernelBuilder &k, const Val &group) const;
  Val entry(KernelBuilder &k, const Val &record, const Val &place) const;
  std::vector<Extremes> noExtremes(KernelBuilder &k) const;
  llvm::SmallVector<Ends> overTile(KernelBuilder &k, const Sequence &sequence, const Val &slice,
                                   const Val &begin, const Val &end) const;
  void write(KernelBuilder &k, const Val &address, llvm::ArrayRef<Ends> ends) const;
  void summarise(KernelBuilder &k, const Sequence &sequence, const Val &begin,
                 const Val &end) const;

  lw::Attends op;
  const TileSchedule &schedule;
  const Target &target;
  Operands tensors;
  Formula offset, wanted;
  llvm::SmallVector<lw::Probe> probes;
  bool byBatch = false, byHead = false;
};

} // namespace lanewise
