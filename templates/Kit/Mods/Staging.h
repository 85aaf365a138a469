// Values of a mod that the producer puts in shared memory, beside each tile of keys.
#pragma once

#include "templates/Kit/Ir/Ring.h"
#include "templates/Kit/Planning/Work.h"
#include "templates/Kit/Schedules/TileSchedule.h"

namespace lanewise {

struct StagedValue {
  /// A tile of an aux load is copied by `Tma` or in `Runs`. The others are computed once for each
  /// column, or for each value of kv - q.
  enum class Route { Tma, Runs, Columns, Diagonals };

  mlir::Value value;
  Route route;
  int run = 0; ///< The elements in one of the `Runs`.

  bool isTile() const { return route == Route::Tma || route == Route::Runs; }
  /// Whether it is the mask's, and so of no use in a full tile.
  bool isOfMask() const;

  /// The shape and the element of its buffer.
  tile::Coord shape(const TileSchedule &schedule) const;
  mlir::Type storage() const;

  /// Fills `buffer` for the keys from `begin`. TMA needs its `ring` and the number of `queries`.
  void fill(KernelBuilder &k, const TileSchedule &schedule, const Val &buffer, const Work &work,
            const Val &begin, const Ring *ring, const Formula &queries) const;
  /// A tile like `scores` of stored elements, and one of those as the mod has it.
  Val read(KernelBuilder &k, const Val &buffer, mlir::Type scores) const;
  Val widen(const Val &stored) const;
};

inline bool areOfMask(llvm::ArrayRef<StagedValue> staged) {
  return llvm::all_of(staged, [](const StagedValue &entry) { return entry.isOfMask(); });
}

llvm::SmallVector<StagedValue> stagedValues(lw::Attends op, const TileSchedule &schedule);

} // namespace lanewise
