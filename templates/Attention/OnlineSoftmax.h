#pragma once

#include "templates/Ir/KernelBuilder.h"

#include <limits>

namespace lanewise {

constexpr double minusInfinity = -std::numeric_limits<double>::infinity();

/// Softmax over a row's tiles one at a time, of scores that are yet to be multiplied by `scale`.
class OnlineSoftmax {
public:
  /// Whether a scale can be left to this class, where it costs nothing.
  static bool folds(double scale) { return scale >= 0x1p-20 && scale <= 0x1p20; }

  OnlineSoftmax(KernelBuilder &k, mlir::Type scores, double scale);

  /// A tile's weights, and how the output so far must shrink before they are added to it.
  struct Step {
    Val weights, shrink, shrinks;
  };
  Step absorb(const Val &scores);
  static void rescale(KernelBuilder &k, Var &out, const Step &step);

  /// For each row, what normalises the output, and the log of the sum.
  struct Totals {
    Val factor, lse;
  };
  /// `sinks` holds one more score for each row, already scaled: -inf for none.
  Totals finish(const Val &sinks) const;

private:
  Val isOutgrown(const Val &peak, const Val &highest) const;
  /// Whether a peak is subtracted from the scores before they are scaled.
  Val isLarge(const Val &peak) const;
  Val exponentiate(const Val &scores) const;

  KernelBuilder &k;
  double scale;
  double toLog2;
  Var peak; ///< What each row's weights are relative to: its maximum, or not far below.
  Var sum;  ///< Each thread's part of each row's sum.
};

} // namespace lanewise
