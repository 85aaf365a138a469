#pragma once

#include "templates/Kit/Schedules/TileSchedule.h"

namespace lanewise::backward {

/// A tile has `rows` keys and `cols` queries.
struct Schedule : TileSchedule {
  int across = 1;         ///< The matmul groups that share a row, and divide its columns.
  int gradientStages = 1; ///< Of dO. `stages` is of Q.
  int weightStages = 1;   ///< Of the buffers through which dS and P pass. At 0, dS takes dO's.
  int writers = 0;        ///< Warps that add to dQ by TMA. With none, the consumers add by atomics.
  int sumStages = 1;      ///< Of the buffer that they add from.
  int sumCols = 0;        ///< Of that buffer, if dQ passes through it in parts.
  int valueCols = 0;      ///< Of a slice of V and dO, if they are taken in slices.
  int diagonals = 0;      ///< Whether two spare warps sum dS's diagonals, for a learnt bias.
  int registers = 0;      ///< Of a thread that is no consumer; 0 where the target moves none.

  static llvm::ArrayRef<Field<Schedule>> fields();
  std::string describe() const;

  int allConsumers(const Target &target) const { return consumers(target) * across; }
  int threads(const Target &target) const {
    return allConsumers(target) +
           static_cast<int>(llvm::alignTo(loaders + (writers + 2 * diagonals) * target.lanes,
                                          registers > 0 ? registerTeam : target.groupThreads));
  }
  /// How many groups share a row of dQ.
  int acrossQueries(const Target &target) const {
    return target.lanes > 1 ? rows * across / cols : 1;
  }
};

} // namespace lanewise::backward
