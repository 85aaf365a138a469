#pragma once

#include "dialects/Lw/Lw.h"
#include "templates/Kit/Schedules/Schedule.h"
#include "templates/Kit/Target.h"

namespace lanewise {

/// Of a kernel in which a tile of queries meets tiles of keys.
struct TileSchedule : ScheduleBasics {
  int rows = 0; ///< Query rows in a tile.
  int cols = 0; ///< Keys in a tile.
  int stages = 1;
  int queryStages = 1;
  int auxStages = 1;
  int loaders = 0;     ///< Threads of the producer role; 0 if there is none.
  int transposers = 0; ///< Threads that transpose the values, for an FP8 matmul.
  int slices = 1;      ///< Of V, that share a tile's weights. Each has a turn of V's pipeline.
  int overlap = 0;     ///< Whether a tile's softmax runs under the matmul of the tile before.
  int pingPong = 0;    ///< Whether matmul groups take turns.
  int staging = 0;     ///< Whether the mods' values may travel through shared memory.
  int auxByTma = 0;    ///< Whether the copy engine brings the loads that travel as tiles.
  int listed = 0;      ///< Whether a kernel first lists the mask's live tiles, with their bits.
  int ramp = 0;        ///< Whether a score mod may take this form; see ScoreMod.
  int backwards = 0;   ///< Whether the last keys come first, unless the mask reads tensors.
  int swap = 0;        ///< Whether the keys are the matmuls' left operand, which suits few rows.
  int tall = 0;        ///< Whether each matmul group has twice the usual rows.
  int waves = 0;       ///< The most pieces that the planner cuts for each core; 0 for no planner.
  /// The loads that travel as tiles, by their place in `auxLoadsOf`.
  std::vector<int> staged;

  static llvm::ArrayRef<Field<TileSchedule>> fields();
  void write(mlir::Builder &b, mlir::NamedAttrList &entries) const {
    entries.set("staged", b.getDenseI32ArrayAttr(staged));
  }
  void read(mlir::DictionaryAttr attr) {
    staged = attr.getAs<mlir::DenseI32ArrayAttr>("staged").asArrayRef().vec();
  }
  std::string describe() const;

  /// Then its tiles start at multiples of their width.
  bool isPrefill() const { return name.starts_with("prefill") || name.starts_with("backward"); }
  /// Whether the consumers start their own copies, and so have all of a core's registers.
  bool isSelfFed(const Target &target) const { return target.roles && loaders == 0; }
  bool planned() const { return waves > 0; }
  Target on(const Target &target) const { return tall && target.tall ? *target.tall : target; }
  int groups(const Target &target) const { return swap ? 1 : rows / on(target).groupRows; }
  int consumers(const Target &target) const {
    return target.lanes > 1 ? groups(target) * target.groupThreads : 1;
  }
  /// Whether the consumers take registers from the other roles.
  bool movesRegisters(const Target &target) const {
    return target.movesRegisters && consumers(target) > registerTeam &&
           consumers(target) % registerTeam == 0;
  }
  /// The other roles are padded to so many threads.
  int team(const Target &target) const {
    return movesRegisters(target) ? registerTeam : target.groupThreads;
  }
  /// Threads of a role that picks the work and loads its queries, a whole piece ahead. They are the
  /// warps that the others leave of the producer's team. With none, the producer does that too.
  int dispatchers(const Target &target) const {
    const int spare = team(target) - loaders - transposers;
    if (loaders == 0 || spare <= 0)
      return 0;
    return planned() ? spare : target.lanes;
  }
  /// Of the whole block.
  int threads(const Target &target) const {
    return consumers(target) + static_cast<int>(llvm::alignTo(loaders + transposers, team(target)));
  }
};

/// Registers for each thread of a role; 0 where the target moves none or there is no need.
struct RegisterSplit {
  int consumer = 0;
  int producer = 0;
};

/// With `sweeps`, the producer reads memory to find the live tiles.
RegisterSplit splitRegisters(const TileSchedule &schedule, const Target &target, bool sweeps);

} // namespace lanewise
