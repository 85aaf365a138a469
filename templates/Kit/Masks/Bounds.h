#pragma once

#include "dialects/Lw/Masks.h"
#include "templates/Kit/Addressing/Sequence.h"
#include "templates/Kit/Masks/Extremes.h"

#include "mlir/IR/IRMapping.h"

namespace lanewise {

/// What is known of a mask over a box of scores.
struct Verdict {
  Val any; ///< It may keep one.
  Val all; ///< It surely keeps them all.
};

/// One evaluation of a mask's `bounds` region. Its inputs are bound before what needs them is
/// asked.
class Bounds {
public:
  Bounds(KernelBuilder &k, lw::Attends op, const Sequence &sequence);

  /// The type of a probe's value and ends.
  static mlir::Type typeOf(lw::Attends op, const lw::Probe &probe);

  void bind(lw::ModArg name, const Ends &ends);
  void bind(lw::ModArg name, const Val &point) { bind(name, Ends{point, point}); }
  void bind(const lw::Probe &probe, const Ends &ends);

  /// The ends that hold in every launch.
  Ends widest(const lw::Probe &probe) const;
  /// The value at the box's least corner.
  Val value(const lw::Probe &probe);
  /// The ends of a table over the box. It reads the elements if `wanted` holds and they are few.
  Ends tableEnds(const lw::Probe &probe, const Val &wanted);
  Verdict verdict();

private:
  Vals results(unsigned first, unsigned count);

  KernelBuilder &k;
  mlir::Block &block;
  mlir::IRMapping known;
};

} // namespace lanewise
