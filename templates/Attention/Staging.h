// Values of a mod that the producer puts in shared memory, beside each tile of keys.
#pragma once

#include "templates/Attention/Schedule.h"
#include "templates/Attention/Work.h"

namespace lanewise {

struct StagedValue {
  /// A `Tile` is an aux load, copied. The others are computed once for each column, or for each
  /// value of kv - q.
  enum class Route { Tile, Columns, Diagonals };

  mlir::Value value;
  Route route;
  int run = 0; ///< Of a tile: the elements in one copy.

  /// The shape and the element of its buffer.
  tile::Coord shape(const AttentionSchedule &schedule) const;
  mlir::Type storage() const;

  /// Fills `buffer` for the keys from `begin`.
  void fill(KernelBuilder &k, const AttentionSchedule &schedule, const Val &buffer,
            const Work &work, const Val &begin) const;
  /// A tile like `scores` of stored elements, and one of those as the mod has it.
  Val read(KernelBuilder &k, const Val &buffer, mlir::Type scores) const;
  Val widen(const Val &stored) const;
};

llvm::SmallVector<StagedValue> stagedValues(lw::AttentionOp op, const AttentionSchedule &schedule);

} // namespace lanewise
