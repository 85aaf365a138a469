#pragma once

#include "templates/Kit/Ir/Settings.h"

#include <limits>

namespace lanewise {

constexpr double minusInfinity = -std::numeric_limits<double>::infinity();

Val scaleRows(KernelBuilder &k, const Val &tile, const Val &factors);

/// A tile's scores are `values`. Or, where the other two exist, they are `values` times a positive
/// `factor`, which may be one for each row, plus an offset for each thread and row.
struct Scores {
  Val values, factor, offsets;
  bool mayClimb = false; ///< Whether one tile after another may well be far above the last.
};

/// Softmax over a row's tiles one at a time, of scores that are yet to be multiplied by `scale`.
class OnlineSoftmax {
public:
  /// The scale is a moderate one. With `inE4m3`, a row's greatest weight so far is always 256: that
  /// rounds exactly, and leaves the others the most range.
  OnlineSoftmax(KernelBuilder &k, mlir::Type scores, const Scale &scale, bool inE4m3 = false);

  /// Takes the factor by which each row of the output so far must shrink.
  using Shrink = llvm::function_ref<void(const Val &)>;
  /// Gives a tile's weights as `element`. It may first `shrink`, even twice, but mostly does not.
  /// With `inE4m3` it always does so once.
  Val absorb(const Scores &scores, mlir::Type element, Shrink shrink);

  /// Makes every row's results NaN if `condition` holds.
  void poisonIf(const Val &condition);

  /// For each row, what normalises the output, and the log of the sum.
  struct Totals {
    Val factor, lse;
  };
  /// `sinks` holds one more score for each row, already scaled: -inf for none.
  Totals finish(const Val &sinks) const;

private:
  struct Weighing {
    Var values;
    std::optional<Var> factor, offsets;
  };

  /// Whether a row max is subtracted from the scores before they are scaled.
  Val isLarge(const Val &rowMax) const;
  Val hasNoBase(const Val &rowMax) const { return (rowMax == minusInfinity) | isLarge(rowMax); }
  /// For each thread and row.
  Val highestOf(const Weighing &tile) const;
  /// Gives each row's factor, and whether that is other than 1.
  Vals raiseRowMax(const Val &highest);
  void raiseRowMax(const Val &highest, Shrink shrink);
  /// Follows a change of the row max from `old`.
  void rebase(Weighing &tile, const Val &old, const Val &before);
  void settle(Weighing &tile, const Val &highest, const Val &due, const Val &before, Shrink shrink);

  /// These give the weights, and each thread's sums of them.
  Vals weigh(const Weighing &tile, mlir::Type element) const;
  Vals weighHopefully(Weighing &tile, mlir::Type element, Shrink shrink);
  Vals weighWarily(Weighing &tile, mlir::Type element, Shrink shrink);
  Vals weighInE4m3(Weighing &tile, mlir::Type element, Shrink shrink);
  Vals weighExactly(const Val &scores, Shrink shrink);

  KernelBuilder &k;
  Scale scale;
  bool inE4m3;
  Val toLog2;
  Var rowMax;    ///< What each row's weights are relative to: its maximum, or not far below.
  Var base;      ///< What makes a scaled score relative to the row max.
  Var sum;       ///< Each thread's part of each row's sum.
  Var unsettled; ///< Whether a row that runs in step with this thread's has no base.
};

} // namespace lanewise
