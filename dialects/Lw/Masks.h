// What a mask's bounds need beyond intervals of the names. The analysis, the signature and the
// templates agree on it here.
#pragma once

#include "dialects/Lw/Lw.h"

namespace lanewise::lw {

/// Which names each value of a mask depends on, and which values intervals cannot bound.
class MaskForm {
public:
  explicit MaskForm(mlir::Block &mask);

  bool uses(mlir::Value value, ModArg name) const {
    return (facts.lookup(value).names >> name) & 1;
  }
  /// Whether it differs among batch rows, through `b`, a length or a start.
  bool variesWithBatch(mlir::Value value) const;
  /// Whether it comes of a load, or of such an op as `^`, that varies within a tile.
  bool isOpaque(mlir::Value value) const { return facts.lookup(value).opaque; }
  /// Whether `load` gives an integer, at indices that may span few elements over a tile.
  bool isTable(AuxLoadOp load) const { return indexGrain(load) > Grain::Fine; }
  /// Whether only a pass over all scores can be sure to find the empty tiles.
  bool needsClassifying() const { return irregular; }
  /// Whether it reads an element for each score, as from a dense mask.
  bool readsScores() const { return dense; }
  /// Whether it is periodic, or costs much for each score, so that its bits are worth keeping.
  bool isIntricate() const;

private:
  /// How often a value changes along q and kv.
  enum class Grain { Fine, Unknown, Blocks };

  struct Facts {
    unsigned names = 0;
    bool opaque = false;
    Grain grain = Grain::Blocks;
    bool loaded = false; ///< It comes of a load.
    bool linear = false; ///< It is kv or its negation, plus something that ignores kv.
  };

  bool moves(mlir::Value value) const;
  bool defeatsIntervals(mlir::Operation *op) const;
  Grain grainOf(mlir::Operation *op) const;
  Grain indexGrain(AuxLoadOp load) const;
  /// Notes what `op`, which varies with kv, costs a score.
  void weigh(mlir::Operation *op);

  llvm::DenseMap<mlir::Value, Facts> facts;
  bool irregular = false, dense = false, periodic = false;
  int opsPerScore = 0;
};

/// A value of the mask whose least and greatest over a tile the kernel finds for the bounds.
///
/// Each probe, in order, adds to the `bounds` region. Its arguments are those two ends, and then a
/// table's indices. Its results are the value, at the box's least corner or at those indices, and
/// then the two ends of each index. All are `i32` or `i64`.
struct Probe {
  enum class Kind {
    Rows,  ///< It ignores kv.
    Keys,  ///< It ignores q.
    Table, ///< A load that varies with both.
  };

  Kind kind = Kind::Rows;
  bool byBatch = false, byHead = false;
  int64_t least = 0, greatest = 0;   ///< In any launch.
  unsigned rank = 0;                 ///< Of a table.
  unsigned argument = 0, result = 0; ///< The first of each.
};

/// The arguments and results of `bounds` that come before the probes'.
constexpr unsigned boundsArguments = 2 * Score, boundsResults = 2;

constexpr llvm::StringLiteral probesAttr = "lw.probes";
llvm::SmallVector<Probe> probesOf(Attends op);
void setProbes(Attends op, llvm::ArrayRef<Probe> probes);

/// The optional tensors that hold a class for each cell of `cellSize` queries by as many keys.
constexpr llvm::StringLiteral maskTiles = "mask_tiles", maskTilesOut = "mask_tiles_out";
constexpr int cellSize = 64;
enum CellClass { EmptyCell, PartialCell, FullCell };

/// Whether a launch of `op` takes those tensors. Rewriting the mask can change the answer, so
/// `-lw-mask-bounds` records it first, as the unit attribute `classifiedAttr`.
bool takesMaskTiles(Attends op);
constexpr llvm::StringLiteral classifiedAttr = "lw.classified";

/// The optional tensors that keep a mask's lists of tiles from one launch to another.
constexpr llvm::StringLiteral maskPlan = "mask_plan", maskPlanOut = "mask_plan_out";
bool takesMaskPlan(Attends op);

/// Recorded likewise: `takesMaskPlan`, and `MaskForm`'s `isIntricate` and `readsScores`.
constexpr llvm::StringLiteral takesPlanAttr = "lw.takes_plan", intricateAttr = "lw.intricate",
                              readsScoresAttr = "lw.reads_scores";

/// `-lw-transpose-mods` leaves the first on an op whose mods call the keys q and the queries kv.
/// `-lw-differentiate` leaves the second on one whose score mod yields its derivatives too, and the
/// third on each load that has one: which result that is.
constexpr llvm::StringLiteral transposedAttr = "lw.transposed",
                              differentiatedAttr = "lw.differentiated",
                              derivativeAttr = "lw.derivative";
/// On a float `min` or `max` whose first operand takes all the gradient at a tie.
constexpr llvm::StringLiteral clampsAttr = "lw.clamps";

/// `-lw-assume-narrow` leaves the formula that an op's launches must meet in the first of these,
/// and the second on the copy that serves all other launches.
constexpr llvm::StringLiteral assumesAttr = "lw.assumes", fallbackAttr = "lw.fallback";

} // namespace lanewise::lw
