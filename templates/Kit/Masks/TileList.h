// A list of the live tiles of each strip, which is all the pieces of work that the mask cannot tell
// apart: a tile of queries against a range of keys, in every head and batch row that the mask
// ignores. A kernel before attention's runs the mask where its bounds leave doubt, and keeps the
// bits of the partial tiles.
//
// The lists have a header for each strip, then its entries, then its slots for bits. A tile that
// finds no room is still right: attention's kernel runs the mask on it. They lie in the caller's
// `mask_plan`, which is only read, or `mask_plan_out`, or else in the workspace.
#pragma once

#include "templates/Kit/Planning/Work.h"
#include "templates/Kit/Schedules/TileSchedule.h"

namespace lanewise {

class TileList {
public:
  /// An entry's code is one of these, or the slot of a partial tile's bits.
  enum Code { NoSlot = -1, Full = -2, Empty = -3 };
  struct Entry {
    Val begin, code;
  };
  struct Header {
    Val count;  ///< Of the entries.
    Val resume; ///< The tiles from this key on have none.
    Val ranked; ///< In a dense batch, the strip of a head that has this one's place by cost.
  };

  /// Its part of the workspace starts at `offset`.
  TileList(lw::Attends op, const TileSchedule &schedule, const Target &target, Formula offset);

  Formula bytes() const;
  /// Whether this launch makes the lists.
  Formula isMade() const { return "(" + exists + " && !" + given + ")"; }
  /// The address of a counter that its kernels set to 0, or 0.
  Formula counter() const;
  void buildKernels(mlir::ModuleOp variant, const WorkOrder &order) const;

  /// What they read stays in range, whatever the memory holds. A strip with no list has no entries
  /// and is in its own place.
  Header header(KernelBuilder &k, const Val &strip) const;
  Entry entry(KernelBuilder &k, const Val &strip, const Val &index) const;
  Val bitsAt(KernelBuilder &k, const Val &slot) const;

  /// How many batch rows and heads have strips of their own: one or all. Planned heads are kv
  /// heads.
  Formula batches, heads;

private:
  Val headerAt(KernelBuilder &k, const Val &strip) const;
  Val entryAt(KernelBuilder &k, const Val &strip, const Val &index) const;
  Formula tag() const;
  void list(KernelBuilder &k, const Work &work, const Val &part) const;
  void buildRanking(mlir::ModuleOp variant) const;

  mutable lw::Attends op;
  const TileSchedule &schedule;
  const Target &target;
  Operands tensors;
  int slotBytes;
  Formula offset, rowTiles, strips, exists, given = "0", outside = "0";
  Formula entries, slots; ///< Of one strip.
  Formula parts;          ///< The blocks that share a strip's tiles, and its slots.
  Formula address, bitsOffset, size;
};

} // namespace lanewise
